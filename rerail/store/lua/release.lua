-- A supervisor ends the owner of a worker that has exited, once its journal is settled. What the owner still holds
-- never reached the worker, and is handed back. That is one batch at most.
-- ARGV: pool, owner.
--include even_when_full
--include owners
--include free

local pool, owner = ARGV[1], ARGV[2]
if call('HEXISTS', P .. 'owners', owner) == 1 then
  fence(owner)
  while free(owner, {}) do end
  flush_counts(pool)
end
