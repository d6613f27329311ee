-- The open circuits.
-- ARGV: the most groups to give for one circuit.
-- Reply: msgpack of [name, group, since, time of the next probe, whether one is out] for each.
--include queue

local found = {}
for _, name in ipairs(call('SMEMBERS', P .. 'circuits')) do
  for _, group in ipairs(call('ZRANGEBYSCORE', P .. 'open:' .. name, now, '+inf', 'LIMIT', 0, ARGV[1])) do
    local stored = call('GET', P .. 'circuit:' .. name .. '\t' .. group)
    local circuit = stored and cmsgpack.unpack(stored)
    if circuit and circuit.probe_at then
      found[#found + 1] = {name, group, circuit.since, circuit.probe_at, circuit.probe ~= nil}
    end
  end
end
return cmsgpack.pack(found)
