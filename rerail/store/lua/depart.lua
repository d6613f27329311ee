-- A pool that has released its owners removes its last traces from the queue.
-- ARGV: pool.
--include even_when_full
--include owners

fence_pool(ARGV[1])
call('DEL', P .. 'counts:' .. ARGV[1])
