-- Pauses or resumes a task, or the whole queue.
-- ARGV: 'pause' or 'resume'; the task, or '' for the queue.
--include even_when_full
--include gates

note_resend()
local name = present_name(ARGV[2])
if ARGV[1] == 'pause' then
  call('SADD', P .. 'paused', name)
else
  call('SREM', P .. 'paused', name, ARGV[2])
  open_gate('pause\t' .. name)
  wake_worker()
  flush_counts()
end
