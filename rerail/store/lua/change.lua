-- An operator retries, cancels or deletes jobs.
-- ARGV: msgpack of a token for this call, the action, the state that the jobs must be in (or false), the delay of the
--       first retry, the gap between retries; the ids, joined.
-- Reply: msgpack of a verdict for each: 'done', 'missing', 'key', or the state that stands in the way.
--        The same token again gets the same reply.
--include even_when_full
--include moves

local token, action, expected, delay, gap = cmsgpack.unpack(ARGV[1])
local earlier = call('GET', P .. 'reply:' .. token)
if earlier then
  note_resend()
  return earlier
end

local actions = {}

function actions.retry(job, position)
  if not (job.state == 'dead' or job.state == 'cancelled' or job.state == 'retrying') then return job.state end
  if job.key and FINISHED[job.state] then
    if (call('GET', key_of(job)) or job.id) ~= job.id then return 'key' end
    call('SET', key_of(job), job.id)
  end
  leave(job)
  if FINISHED[job.state] then
    job.spent, job.crashes, job.suspect, job.expires, job.reason, job.misunderstood_since = nil, nil, nil, nil, nil, nil
  end
  schedule(job, 'scheduled', now + delay + gap * position)
end

function actions.cancel(job)
  if job.state == 'cancelled' then return end
  if FINISHED[job.state] then return job.state end
  if job.state == 'running' then
    job.cancel = true
    call('HSET', P .. 'cancelling', job.id, job.owner)
    return save(job)
  end
  leave(job)
  finish(job, 'cancelled')
end

function actions.delete(job)
  if job.state == 'running' then return job.state end
  leave(job)
  release_key(job)
  erase(job)
end

local verdicts = {}
for i, id in ipairs(split_ids(ARGV[2], {})) do
  local job = load(id)
  if not job then
    verdicts[i] = 'missing'
  elseif expected and job.state ~= expected then
    verdicts[i] = job.state
  else
    verdicts[i] = actions[action](job, i - 1) or 'done'
  end
end
flush_counts()
local reply = cmsgpack.pack(verdicts)
call('SET', P .. 'reply:' .. token, reply, 'EX', 30)
return reply
