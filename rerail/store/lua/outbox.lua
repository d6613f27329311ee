-- Drops the follow-up jobs that have been delivered, and reads some that haven't.
-- ARGV: the delivered ids.
-- Reply: id, msgpack of [follow-up, the dead job's id], for each.
--include even_when_full
--include queue

if #ARGV > 0 then call('HDEL', P .. 'outbox', unpack(ARGV)) end
return call('HRANDFIELD', P .. 'outbox', 200, 'WITHVALUES')
