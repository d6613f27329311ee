-- Reads jobs, for as long as the reply stays small.
-- ARGV: the ids, joined; how much: 'result', 'brief' (the record and the latest attempt) or 'all'.
-- Reply: for each of the first ids, nil if there is no such job, else msgpack of its state, its record, its history
--        and its result.
--include jobs

local MAX_BYTES = 2 * 1024 * 1024
local all, brief, found, bytes = ARGV[2] == 'all', ARGV[2] == 'brief', {}, 0

local function read(job)
  local record = (all or brief) and call('HGET', P .. 'jobs', job.id)
  local history = (all or brief) and job.number and call('LRANGE', P .. 'history:' .. job.id, all and 0 or -1, -1)
  local result = not brief and job.state == 'succeeded' and call('HGET', P .. 'results', job.id)
  bytes = bytes + #(record or '') + #(result or '') + (all and job.size + (job.history_size or 0) or 0)
  return {cmsgpack.pack(job), record, history or {}, result}
end

for i, id in ipairs(split_ids(ARGV[1], {})) do
  local job = load(id)
  found[i] = job and read(job) or false
  if bytes > MAX_BYTES then break end
end
return found
