-- Circuits. One is named by its own name and the group, and has no key while all is well.
--   closed      failures: how many in a row
--   open        probe_at: when the next probe may go; probe: the job that is out; lanes: those that have had their turn
--   recovering  allowed: how many may run at once, one more for each success; running: how many do
--include lanes

local RECOVERED = 128
local circuits = {}

local function load_circuit(name)
  if not circuits[name] then
    local stored = call('GET', P .. 'circuit:' .. name)
    circuits[name] = stored and cmsgpack.unpack(stored) or {}
  end
  return circuits[name]
end

-- A circuit that nothing has used for `ttl` is forgotten, so an idle group leaves no key. It is in use while lanes may
-- be waiting for one of its jobs to end.
local function save_circuit(name, circuit, ttl)
  local key, own_name, group = P .. 'circuit:' .. name, string.match(name, '^(.*)\t(.*)$')
  circuits[name] = circuit
  if circuit.probe or (circuit.running or 0) > 0 then
    call('SET', key, cmsgpack.pack(circuit))
  elseif next(circuit) then
    call('SET', key, cmsgpack.pack(circuit), 'PX', milliseconds(ttl))
  else
    call('DEL', key)
  end
  if circuit.probe_at then
    call('ZADD', P .. 'open:' .. own_name, circuit.probe and NEVER or now + ttl, group)
  else
    call('ZREM', P .. 'open:' .. own_name, group)
  end
end

local function memory_of(rules, duration) return 12 * rules.cooldown + 2 * duration end

local function circuit_shut_until(name, rules, lane)
  local circuit = load_circuit(name)
  if circuit.probe or (circuit.allowed and circuit.running >= circuit.allowed) then return NEVER end
  if not circuit.probe_at then return nil end
  if circuit.probe_at > now + rules.cooldown then -- a deploy has shortened it
    circuit.probe_at = now + rules.cooldown
    save_circuit(name, circuit, memory_of(rules, 0))
  end
  if circuit.probe_at > now then return circuit.probe_at end
  if not circuit.lanes[lane] then return nil end
  -- A lane that has had its turn stands aside for a moment, so that the others get theirs even at a lower priority.
  if not circuit.aside_until then
    circuit.aside_until = now + math.min(0.1, rules.cooldown / 10)
    save_circuit(name, circuit, memory_of(rules, 0))
  end
  return circuit.aside_until > now and circuit.aside_until or nil
end

local function enter_circuit(job, name, rules)
  local circuit = load_circuit(name)
  job.circuit = {name = name, failures = rules.failures, cooldown = rules.cooldown, recovery = circuit.recovery}
  if circuit.probe_at then
    local lane = own_lane(job)
    if circuit.lanes[lane] then circuit.lanes = {} end
    circuit.probe, circuit.lanes[lane], circuit.aside_until = job.id, true, nil
  elseif circuit.allowed then
    circuit.running = circuit.running + 1
  else
    return
  end
  save_circuit(name, circuit, memory_of(rules, 0))
end

-- `verdict` is what the attempt showed of the dependency: 'up', 'down', 'nothing', or nil if it never started.
local function leave_circuit(job, verdict, duration)
  local rules, name = job.circuit, job.circuit.name
  local circuit, change = load_circuit(name), nil
  local was_closed = not (circuit.probe_at or circuit.allowed)
  if circuit.probe == job.id then
    circuit.probe = nil
    if verdict == 'up' then
      circuit, change = {recovery = now, allowed = 2, running = 0}, 'closed'
    elseif verdict then
      circuit.probe_at = now + rules.cooldown
    end
  elseif circuit.probe_at then
    return -- this attempt set out before the circuit opened
  else
    if circuit.allowed and rules.recovery == circuit.recovery then circuit.running = circuit.running - 1 end
    if verdict == 'down' then
      circuit.failures = (circuit.failures or 0) + 1
      if circuit.failures >= rules.failures then
        circuit, change = {since = now, probe_at = now + rules.cooldown, lanes = {}}, 'opened'
      end
    elseif not next(circuit) then
      return
    elseif verdict == 'up' then
      circuit.failures, circuit.allowed = nil, circuit.allowed and circuit.allowed + 1
      if circuit.allowed == RECOVERED then circuit = {} end
    end
  end
  save_circuit(name, circuit, memory_of(rules, duration))
  if not was_closed then open_gate('circuit\t' .. name) end
  if change then events[#events + 1] = {circuit = name, change = change} end
end
