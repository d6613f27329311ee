-- What the namespace keeps outside its queues: their names, the live pools and the leader lock.
-- KEYS[1] is the prefix of those keys, and like a queue's never exists.
-- ARGV: an action, and its arguments.
--include even_when_full

local call, P = redis.call, KEYS[1]
local format = call('GET', P .. 'format') or '$FORMAT'
if format ~= '$FORMAT' then return redis.error_reply('RERAIL_FORMAT the data is in format ' .. format) end
local time = call('TIME')
local now = time[1] + time[2] / 1e6
local actions = {}

function actions.add_queues(...)
  call('SET', P .. 'format', format)
  call('SADD', P .. 'queues', ...)
end

-- Replies 1 if the pool's schedules are missing, and have to be declared.
function actions.announce(pool, ttl, status, ...)
  actions.add_queues(...)
  call('ZADD', P .. 'pools', now + ttl, pool)
  call('HSET', P .. 'statuses', pool, status)
  return 1 - call('HEXISTS', P .. 'schedules', pool)
end

-- The pool that declares last wins where two have a schedule of one name. Replies with its rank, to declare again with.
function actions.declare(pool, ttl, rank, schedules)
  if rank == '' then rank = string.format('%.6f', now) end
  call('ZADD', P .. 'pools', now + ttl, pool)
  call('HSET', P .. 'schedules', pool, schedules)
  call('ZADD', P .. 'ranks', rank, pool)
  return rank
end

function actions.withdraw(pool)
  call('ZREM', P .. 'pools', pool)
  call('ZREM', P .. 'ranks', pool)
  call('HDEL', P .. 'statuses', pool)
  call('HDEL', P .. 'schedules', pool)
end

local function drop_lapsed()
  for _, pool in ipairs(call('ZRANGEBYSCORE', P .. 'pools', '-inf', now, 'LIMIT', 0, 500)) do actions.withdraw(pool) end
end

-- Takes or renews the lock. Replies with the leader, the queues, and a digest that changes with the schedules.
function actions.lead(pool, ttl_ms)
  local leader = call('GET', P .. 'leader') or pool
  if leader ~= pool then return {leader, {}, ''} end
  call('SET', P .. 'leader', pool, 'PX', ttl_ms)
  drop_lapsed()
  local ranks = table.concat(call('ZRANGE', P .. 'ranks', 0, -1, 'WITHSCORES'), ' ')
  return {leader, call('SMEMBERS', P .. 'queues'), redis.sha1hex(ranks)}
end

function actions.resign(pool)
  if call('GET', P .. 'leader') ~= pool then return end
  call('DEL', P .. 'leader')
  call('PUBLISH', string.match(P, '^[^{]*') .. 'scheduler', '')
end

function actions.queues() return call('SMEMBERS', P .. 'queues') end

function actions.leader() return call('GET', P .. 'leader') end

-- Replies with the leader and each live pool's status.
function actions.pools()
  drop_lapsed()
  return {call('GET', P .. 'leader'), call('HVALS', P .. 'statuses')}
end

-- Replies with each live pool's schedules, the winner's last.
function actions.schedules()
  drop_lapsed()
  local declared = {}
  for i, pool in ipairs(call('ZRANGE', P .. 'ranks', 0, -1)) do declared[i] = call('HGET', P .. 'schedules', pool) end
  return declared
end

return actions[ARGV[1]](unpack(ARGV, 2))
