-- A pool's counters for this queue.
-- ARGV: pool.
-- Reply: name, count, for each.
--include even_when_full
--include queue

call('EXPIRE', P .. 'counts:' .. ARGV[1], $COUNTS_TTL)
return call('HGETALL', P .. 'counts:' .. ARGV[1])
