"""Checks that a queue's keys agree with one another, by reading all of them at one instant."""

from collections import Counter, defaultdict

from msgpack import unpackb

from rerail.store.calls import Call

# What a queue keeps however few jobs it has. `wake` is a hint, and `succeeded` a stream, which stays when it is empty.
LASTING = {"format", "retention", "policies", "watched", "circuits", "clock", "alarm", "totals", "succeeded", "wake"}

_READ = """
local read = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XRANGE', '-', '+'}}
local found = {}
for i, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
  local kind = redis.call('TYPE', key).ok
  found[i] = {string.sub(key, #ARGV[1] + 1), kind, redis.call(read[kind][1], key, unpack(read[kind], 2))}
end
return found
"""


def dump(store, queue):
    """Every key of the queue, without its prefix."""
    prefix, keys = store.prefix(queue), {}
    for name, kind, value in store.link.call(Call(prefix, ("EVAL", _READ, 0, prefix))):
        if kind in (b"hash", b"zset"):
            value = dict(zip(map(_text, value[::2]), value[1::2], strict=True))
        elif kind in (b"set", b"list"):
            value = (set if kind == b"set" else list)(map(_text, value))
        keys[_text(name)] = value
    return keys


def audit(store, queue):
    keys = defaultdict(dict, dump(store, queue))
    assert keys["states"].keys() <= keys["jobs"].keys(), "a state without a job"
    jobs = {uid: _job(keys["states"].get(uid)) for uid in keys["jobs"]}
    by_state = defaultdict(set)
    for uid, job in jobs.items():
        by_state[job["state"]].add(uid)

    for state in ("scheduled", "retrying", "dead", "cancelled"):
        assert keys[state].keys() == by_state[state], f"the index of {state} jobs is wrong"
    for state in ("scheduled", "retrying"):
        assert all(float(due) == jobs[uid]["due"] for uid, due in keys[state].items())
    for state in ("running", "succeeded"):
        assert int(keys["totals"].get(state, 0)) == len(by_state[state]), f"the count of {state} jobs is wrong"
    batches = b"".join(ids for _, (_, ids) in keys["succeeded"]).decode()
    assert by_state["succeeded"] <= {batches[at : at + 24] for at in range(0, len(batches), 24)}
    assert keys["results"].keys() <= by_state["succeeded"]
    assert _family(keys, "history").keys() == {uid for uid, job in jobs.items() if "number" in job}
    assert _members(keys, "failure") == sorted((job["failure"], uid) for uid, job in jobs.items() if "failure" in job)
    assert set(keys["failures"]) == _family(keys, "failure").keys()
    pending = by_state["scheduled"] | by_state["retrying"] | by_state["waiting"]
    assert {uid for uid in pending if "expires" in jobs[uid]} <= keys["expiring"].keys()
    assert keys["expiring"].keys() <= pending | by_state["running"]

    _audit_leases(keys, {uid: jobs[uid] for uid in by_state["running"]})
    _audit_lanes(keys, {uid: jobs[uid]["lane"] for uid in by_state["waiting"]})


def _audit_leases(keys, running):
    assert _members(keys, "held") == sorted((job["owner"], uid) for uid, job in running.items())
    assert _family(keys, "held").keys() <= {*keys["owners"], *keys["orphans"]}, "a lease that nobody can reclaim"
    assert _family(keys, "owner").keys() == keys["owners"].keys()
    assert {pool.decode() for pool in keys["owners"].values()} <= keys["beats"].keys()
    assert keys["cancelling"].keys() == {uid for uid, job in running.items() if "cancel" in job}
    slots = Counter(job["slot"] for job in running.values() if "slot" in job)
    assert {scope: int(used) for scope, used in keys["slots"].items()} == slots, "a slot outlives its lease"
    probes = {unpackb(circuit).get("probe") for circuit in _family(keys, "circuit").values()}
    assert probes <= {None, *running}, "a probe outlives its lease"


def _audit_lanes(keys, waiting):
    lanes, about, sizes = _family(keys, "lane"), _family(keys, "about"), Counter(waiting.values())
    assert lanes.keys() == sizes.keys() == keys["lanes"].keys() == keys["ages"].keys() >= about.keys()
    assert set(waiting.items()) <= {(uid, lane) for lane, uids in lanes.items() for uid in uids}
    for lane, uids in lanes.items():
        assert len(uids) - int(about.get(lane, {}).get("ghosts", 0)) == sizes[lane], "a job stands in its lane twice"
    parked = {lane: fields["gate"].decode() for lane, fields in about.items() if "gate" in fields}
    assert _members(keys, "behind") == sorted((gate, lane) for lane, gate in parked.items())
    assert keys["gates"].keys() == set(parked.values())
    assert keys["ready"].keys() == lanes.keys() - parked.keys()
    assert int(keys["totals"].get("parked", 0)) == sum(sizes[lane] for lane in parked)


def _job(state):
    if state is None:
        return {"state": "waiting", "lane": "0"}
    if state[:1] == b"R":
        return {"state": "running", "owner": state[9:].decode()}
    return {"state": "succeeded"} if state[:1] == b"S" else unpackb(state, unicode_errors="replace")


def _family(keys, name):
    return {key.partition(":")[2]: value for key, value in keys.items() if key.startswith(name + ":")}


def _members(keys, name):
    return sorted((key, member) for key, members in _family(keys, name).items() for member in members)


def _text(value):
    return value.decode(errors="replace")
