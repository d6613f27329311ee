-- A supervisor keeps its workers' leases, at a cost that doesn't depend on how many jobs they hold.
-- ARGV: msgpack of pool, lease_timeout, the owners to create, the owners that should exist.
-- Reply: msgpack of the owners that are gone, [id, owner] for each of the pool's jobs that is being cancelled, and
--        whether the queue has published policies, as it does unless Redis has lost its data.
--include even_when_full
--include owners

local pool, lease_timeout, new, known = cmsgpack.unpack(ARGV[1])
call('ZADD', P .. 'beats', uptime() + lease_timeout, pool)
for _, owner in ipairs(new) do
  if call('SISMEMBER', P .. 'orphans', owner) == 0 and call('HSETNX', P .. 'owners', owner, pool) == 1 then
    call('HSET', P .. 'owner:' .. owner, 'number', 0)
  end
end

local gone, ours, cancelled = {}, {}, {}
for _, owner in ipairs(known) do
  if call('HEXISTS', P .. 'owners', owner) == 1 then ours[owner] = true else gone[#gone + 1] = owner end
end
local cancelling = call('HGETALL', P .. 'cancelling')
for i = 1, #cancelling, 2 do
  if ours[cancelling[i + 1]] then cancelled[#cancelled + 1] = {cancelling[i], cancelling[i + 1]} end
end
return cmsgpack.pack({gone, cancelled, call('EXISTS', P .. 'retention') == 1})
