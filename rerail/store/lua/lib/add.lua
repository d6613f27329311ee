--include moves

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
    note_resend()
    return holder
  end
  if not add_record(id, body) then return id end

  if job.size > 2048 then job.enqueued = now end -- for lists, which leave a large record unread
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
