-- Reading and writing a job.
--
-- `jobs` holds its record, which never changes: the time of the enqueue, the task's name, the opaque payload.
-- A large payload is detached, in `body:ID`, which no script reads.
-- `states` holds the rest as a msgpack map. A plain job (no options, a small payload, nothing gone wrong) has short
-- forms there, so that whole batches move with a few variadic commands:
--   waiting    no entry
--   running    'R', time of the lease, owner
--   succeeded  'S', started, finished, owner
--include queue

local STATES = P .. 'states'
local RUNNING, SUCCEEDED = string.byte('RS', 1, 2)

local function plain_running(leased, owner) return struct.pack('<Bd', RUNNING, leased) .. owner end

-- Doesn't fail on a corrupt record: the worker will find it unreadable.
local function task_of(record) return string.sub(record, 10, 9 + (string.byte(record, 9) or 0)) end

local function from_plain(record, state)
  local enqueued = #record >= 8 and struct.unpack('<d', record) or now
  if not (enqueued > 0 and enqueued < 1e10) then enqueued = now end
  local job = {state = 'waiting', task = task_of(record), size = #record, due = enqueued, changed = enqueued}
  if not state then
    job.lane = '0'
  elseif string.byte(state) == RUNNING then
    job.state, job.leased, job.owner = 'running', struct.unpack('<d', state, 2), string.sub(state, 10)
    job.changed = job.leased
  else
    job.state, job.worker = 'succeeded', string.sub(state, 18)
    job.started, job.changed = struct.unpack('<dd', state, 2)
  end
  return job
end

local function is_plain(state) return not state or string.byte(state) < 128 end

-- The job as a table, given its entry in `states`, or nil if there is no such job.
local function decode(id, state, record)
  local job
  if is_plain(state) then
    record = record or call('HGET', P .. 'jobs', id)
    if not record then return nil end
    job = from_plain(record, state)
  else
    job = cmsgpack.unpack(state)
  end
  job.id = id
  return job
end

local function load(id) return decode(id, call('HGET', STATES, id)) end

local function save(job)
  local id = job.id
  job.id = nil
  call('HSET', STATES, id, cmsgpack.pack(job))
  job.id = id
end

local function split_ids(joined, ids)
  for at = 1, #joined, 24 do ids[#ids + 1] = string.sub(joined, at, at + 23) end
  return ids
end
