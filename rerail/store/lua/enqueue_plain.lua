-- Adds plain jobs.
-- ARGV: id, body, for each job.
--include arrive

if #ARGV == 2 then
  if add_record(ARGV[1], ARGV[2]) then push_plain(ARGV[1]) end
  return
end
local added, n = {}, 0
for i = 1, #ARGV, 2 do
  if add_record(ARGV[i], ARGV[i + 1]) then
    n = n + 1
    added[n] = ARGV[i]
  end
end
if n > 0 then push_plain(unpack(added)) end
