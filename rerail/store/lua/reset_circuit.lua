-- Closes a circuit.
-- ARGV: its name; the group, if only that one's is meant.
-- Reply: how many were open; call again until that is 0.
--include even_when_full
--include circuits

note_resend()
local open, closed, lanes = P .. 'open:' .. ARGV[1], 0, 0
for _, group in ipairs(ARGV[2] and {ARGV[2]} or call('ZRANGE', open, 0, 99)) do
  if call('ZSCORE', open, group) then closed = closed + 1 end
  save_circuit(ARGV[1] .. '\t' .. group, {})
  lanes = lanes + open_gate('circuit\t' .. ARGV[1] .. '\t' .. group)
  if lanes >= 200 then break end
end
flush_counts()
return closed
