--include moves

-- A body that stops after the task's name is detached. The caller has put the whole in a key that expires unless the
-- job is added. Returns an error reply if that key is missing.
local function is_detached(body) return #body == 1 + string.byte(body) end

local function check_staged(id, body)
  if is_detached(body) and call('EXISTS', P .. 'body:' .. id) == 0 then return redis.error_reply('RERAIL_UNSTAGED body') end
end

-- Adds a job and returns its id, or that of the job that holds its key.
-- `options` is a msgpack map, or '' for a plain job.
local function add(id, body, options)
  if options == '' then
    if add_record(id, body) then push_plain(id) end
    return id
  end
  local job = cmsgpack.unpack(options)
  job.id, job.task, job.size = id, string.sub(body, 2, 1 + string.byte(body)), 8 + #body
  local holder = job.key and call('HEXISTS', JOBS, id) == 0 and call('GET', key_of(job))
  if holder then
    call('DEL', P .. 'body:' .. id)
    note_resend()
    return holder
  end
  if not add_record(id, body) then return id end

  if is_detached(body) then
    job.detached, job.size = true, 8 + call('STRLEN', P .. 'body:' .. id)
    call('PERSIST', P .. 'body:' .. id)
  end
  if job.key then call('SET', key_of(job), id) end
  if job.expires_in then job.expires = now + job.expires_in end
  if job.expires then
    call('ZADD', P .. 'expiring', job.expires, id)
    set_alarm(job.expires)
  end
  local due = math.max(now, job.at or now + (job.delay or 0))
  job.at, job.delay, job.expires_in = nil, nil, nil
  schedule(job, 'scheduled', due)
  return id
end
