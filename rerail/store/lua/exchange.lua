-- A worker settles what it has finished and leases its next batch.
-- ARGV: msgpack of pool, owner, sequence number, sent, limit, serial, start_within, how many jobs the worker still
--       holds; the endings.
-- Reply: nil if the owner is gone or the number is an old one. Else the ids, joined; msgpack of the time of the lease,
--        whether there is more, notes on jobs that aren't plain, events and strays; the records.
--        The same number again gets the same reply.
--include even_when_full
--include settle
--include lease

local pool, owner, number, sent, limit, serial, start_within, holding = cmsgpack.unpack(ARGV[1])
local last = call('HMGET', P .. 'owner:' .. owner, 'number', 'ids', 'summary')
if not last[1] or number < tonumber(last[1]) then
  if ARGV[2] ~= '' then count('stale', 1) end
  flush_counts(pool)
  return nil
end
if number == tonumber(last[1]) then
  return {last[2], last[3], last[2] == '' and {} or call('HMGET', JOBS, unpack(split_ids(last[2], {})))}
end

settle(owner, ARGV[2], sent)

-- A Redis that has lost its latest writes may hold leases that the worker believes it has settled.
local strays = {}
if call('SCARD', P .. 'held:' .. owner) > holding then
  for _, id in ipairs(call('SMEMBERS', P .. 'held:' .. owner)) do
    local job = load(id)
    if job and job.leased then strays[#strays + 1] = {id, job.leased} end
  end
end

-- The time of a lease is its token, so an owner never gets the same one twice.
local leased = math.max(now, last[3] and select(2, cmsgpack.unpack_one(last[3])) + 1e-6 or now)
local batch = {
  owner = owner, leased = leased, limit = limit, serial = serial, start_within = start_within,
  ids = {}, records = {}, notes = {}}
local more = lease(batch)
if more then wake_worker() else call('DEL', P .. 'wake') end

local ids, summary = table.concat(batch.ids), cmsgpack.pack(leased, more, batch.notes, events, strays)
call('HSET', P .. 'owner:' .. owner, 'number', number, 'ids', ids, 'summary', summary)
flush_counts(pool)
return {ids, summary, batch.records}
