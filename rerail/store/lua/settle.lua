-- A supervisor settles jobs from a worker's journal: after a crash, or to take back a slow batch.
-- ARGV: pool, owner, sent, the endings.
-- Reply: msgpack of the events; nil if the owner is gone.
--include even_when_full
--include settle

local pool, owner = ARGV[1], ARGV[2]
local alive = call('HEXISTS', P .. 'owners', owner) == 1
if alive then settle(owner, ARGV[4], tonumber(ARGV[3])) else count('stale', 1) end
flush_counts(pool)
return alive and cmsgpack.pack(events)
