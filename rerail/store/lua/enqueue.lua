-- Adds jobs with options.
-- ARGV: id, body, options, for each job.
-- Reply: for each, its id or that of the job that holds its key.
--include add

for i = 1, #ARGV, 3 do
  local refusal = check_staged(ARGV[i], ARGV[i + 1])
  if refusal then return refusal end
end

local ids = {}
for i = 1, #ARGV, 3 do ids[#ids + 1] = add(ARGV[i], ARGV[i + 1], ARGV[i + 2]) end
flush_counts()
return ids
