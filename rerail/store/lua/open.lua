-- Stamps a new queue with the format of its data.
--include even_when_full

redis.call('SET', KEYS[1] .. 'format', '$FORMAT', 'NX')
