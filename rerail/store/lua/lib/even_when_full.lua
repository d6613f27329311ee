-- At maxmemory Redis checks only a script's first write, and a DEL always passes.
redis.call('DEL', KEYS[1])
