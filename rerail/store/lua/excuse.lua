-- Ends a worker's wait for a wake-up, and passes on one that it may have taken meanwhile.
-- ARGV: owner.
--include even_when_full
--include arrive

call('RPUSH', P .. 'wake:' .. ARGV[1], '')
call('EXPIRE', P .. 'wake:' .. ARGV[1], 2)
if call('EXISTS', P .. 'ready') == 1 then wake_worker() end
