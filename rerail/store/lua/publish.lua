-- A pool publishes its retention and its tasks' policies.
-- ARGV: retention; then name, policy, for each task and alias. Retention and policies are msgpack maps.
--include even_when_full
--include queue

call('SET', P .. 'retention', ARGV[1])
for i = 2, #ARGV, 2 do
  local policy = cmsgpack.unpack(ARGV[i + 1])
  call('HSET', P .. 'policies', ARGV[i], ARGV[i + 1])
  call(policy.watched and 'SADD' or 'SREM', P .. 'watched', ARGV[i])
  if call('SREM', P .. 'paused', ARGV[i]) == 1 then call('SADD', P .. 'paused', policy.name) end -- it follows a rename
  if policy.circuit then call('SADD', P .. 'circuits', policy.circuit.name) end
end
