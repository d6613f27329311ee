-- What a script counts and reports. It gathers here and is written once, by `flush_counts`.
-- Counting in the script that makes the change is what keeps the metrics exact through crashes and resends.
--include queue

local BUCKETS = $BUCKETS
local totals, counts, chart, events = {}, {}, {0, 0, 0}, {}
local CHART_SUCCEEDED, CHART_FAILED, CHART_DEAD = 1, 2, 3

-- The queue's own sums: running, succeeded, parked, and kept (bytes of succeeded and cancelled jobs).
local function total(name, n) totals[name] = (totals[name] or 0) + n end

-- The calling pool's counters.
local function count(name, n) counts[name] = (counts[name] or 0) + n end

local function histogram() return {sum = 0} end

local function observe(seen, seconds)
  if not (seconds > 0 and seconds < 1e9) then seconds = 0 end
  local bucket = 1
  while seconds > BUCKETS[bucket] do bucket = bucket + 1 end
  seen[bucket], seen.sum = (seen[bucket] or 0) + 1, seen.sum + seconds
end

local function count_histogram(name, seen)
  seen.sum = math.floor(seen.sum * 1e6)
  for bucket, n in pairs(seen) do count(name .. '\t' .. bucket, n) end
end

-- Redis 7.2.0 to 7.2.4 would pass a round number to a command as 1e+8, which isn't an integer to it.
local function whole(n) return string.format('%d', n) end

local function milliseconds(seconds) return whole(math.ceil(seconds * 1000)) end

local function add_to(key, amounts)
  for name, n in pairs(amounts) do
    if n ~= 0 then call('HINCRBY', key, name, whole(n)) end
  end
end

local function flush_counts(pool)
  add_to(P .. 'totals', totals)
  if next(counts) then
    add_to(P .. 'counts:' .. pool, counts)
    call('EXPIRE', P .. 'counts:' .. pool, $COUNTS_TTL)
  end
  for series, n in ipairs(chart) do
    if n > 0 then
      local minute = math.floor(now / 60)
      local key = P .. 'chart:' .. math.floor(minute / 60)
      if call('BITFIELD', key, 'INCRBY', 'u32', (minute % 60 * 3 + series - 1) * 32, n)[1] == n then
        call('EXPIRE', key, 25 * 3600)
      end
    end
  end
end
