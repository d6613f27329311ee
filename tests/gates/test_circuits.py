from itertools import pairwise

import pytest

from tests.support.waiting import wait_for, wait_state

PROVIDER = """
PROVIDER = Circuit("provider", failures=3, cooldown={cooldown}, on=ConnectionError)
QUICK = Retry(max_attempts=50, base_delay=0.01, max_delay=0.01)

def call_provider(n, tenant=""):
    up = flagged(f"up{{tenant}}") and n != "bad"
    note("call", n=n, up=up, tenant=tenant)
    if not up:
        raise ConnectionError("down")

@app.task(circuit=PROVIDER, retry=QUICK)
def send(n, tenant=""):
    call_provider(n, tenant)

@app.task(circuit=PROVIDER, retry=QUICK)
def sibling(n):
    call_provider(n)

@app.task(circuit=PROVIDER, retry=QUICK, timeout=1800)
def behave(how):
    note("behave", how=how)
    if how == "crash" and current_job().attempt == 1:
        os._exit(9)
    if how == "hang":
        hold("never")
    if how == "give up":
        raise GiveUp("no")
    if how == "defer":
        raise Defer(3600)
    if how == "bug":
        raise KeyError("not the provider's fault")

@app.task
def other():
    return "ran"
"""


def provider(project, cooldown=0.2):
    return project.write(PROVIDER.format(cooldown=cooldown))


def open_circuit(jobs, pool):
    """Open it, and leave no job behind it."""
    failing = jobs.send.enqueue(0)
    pool.wait_log("circuit opened")
    failing.cancel()
    wait_state(failing, "cancelled")


def test_an_open_circuit_parks_its_jobs_and_spares_the_others(project, parked):
    jobs = provider(project, cooldown=3600)
    sent = jobs.app.enqueue_many([*(jobs.send.prepare(n) for n in range(200)), jobs.sibling.prepare(200)])
    pool = project.start(metrics="127.0.0.1:0")
    parked(jobs.app, 201)

    assert jobs.other.enqueue().result(10) == "ran"
    assert len(project.notes("call")) == 3
    assert sum(len(job.info().attempts) for job in sent) == 3
    assert {job.info().state for job in sent} == {"waiting"}
    assert [record["circuit"] for record in pool.records("circuit opened")] == ["provider"]
    wait_for(lambda: pool.metric("rerail_circuit_open", circuit="provider") == 1)
    assert pool.metric("rerail_parked_jobs") == 201
    assert "provider" in project.cli("status").stdout

    project.flag("up")
    assert project.cli("circuits", "reset", "provider").returncode == 0
    assert [job.result(10) for job in sent] == [None] * 201
    assert jobs.app.admin.circuits() == []


def test_one_job_in_the_fleet_probes_each_cooldown_and_probes_rotate(project):
    jobs = provider(project)
    pools = [project.start(workers=2), project.start(workers=2)]
    sent = jobs.app.enqueue_many(jobs.send.prepare(n) for n in range(40))
    opened = wait_for(jobs.app.admin.circuits)[0].open_since.timestamp()

    def probes():
        return [call for call in project.notes("call") if call["at"] >= opened + 0.2]

    found = wait_for(lambda: len(probes()) >= 8 and probes())[3:]  # past any call that was already on its way
    assert all(later["at"] - earlier["at"] >= 0.2 for earlier, later in pairwise(found))
    assert len({probe["n"] for probe in found}) == len(found)

    project.flag("up")
    assert [job.result(20) for job in sent] == [None] * 40
    assert sum(len(pool.records("circuit closed")) for pool in pools) == 1


def test_a_bad_job_cannot_hold_the_circuit_open_even_at_a_higher_priority(project):
    jobs = provider(project, cooldown=1)
    project.flag("up")
    pool = project.start()
    jobs.send.using(priority=9).enqueue("bad")
    pool.wait_log("circuit opened")
    assert jobs.sibling.enqueue(1).result(15) is None


def test_a_probe_is_an_ordinary_attempt_so_nothing_retries_for_ever(project):
    jobs = provider(project, cooldown=0.05)
    project.start()
    info = wait_state(jobs.send.using(retry=jobs.Retry(max_attempts=6, base_delay=0)).enqueue(1), "dead")
    assert (info.reason, len(info.attempts), len(project.notes("call"))) == ("exhausted", 6, 6)


@pytest.mark.parametrize("how", ["crash", "cancel", "expire", "give up", "defer", "lost host"])
def test_no_end_of_a_probe_wedges_the_circuit(project, how):
    jobs = provider(project)
    pool = project.start(lease_timeout=2)
    open_circuit(jobs, pool)
    project.flag("up")
    if how == "expire":
        assert wait_state(jobs.behave.using(expires=0.001, delay=0.05).enqueue("hang"), "cancelled").reason == "expired"
    else:
        hangs = how in ("cancel", "lost host")
        probe = jobs.behave.using(retry=jobs.Retry(max_attempts=1)).enqueue("hang" if hangs else how)
        project.wait_notes("behave")
        if how == "cancel":
            assert jobs.app.admin.circuits()[0].probing
            probe.cancel()
        elif how == "lost host":
            pool.kill()
            project.start()
    assert jobs.send.enqueue(1).result(15) is None


def test_give_up_defer_and_other_errors_do_not_count(project):
    jobs = provider(project, cooldown=3600)
    project.start()
    for how, state in [("give up", "dead"), ("defer", "scheduled"), ("bug", "dead")] * 4:
        job = jobs.behave.using(retry=jobs.Retry(max_attempts=1)).enqueue(how)
        wait_for(lambda job=job, state=state: (info := job.info()).attempts and info.state == state)
    assert jobs.app.admin.circuits() == []


def test_time_outs_count_and_a_success_starts_the_count_again(project):
    jobs = provider(project, cooldown=3600)
    project.flag("up")
    project.start()
    once = jobs.Retry(max_attempts=1)
    for _ in range(2):
        wait_state(jobs.send.using(retry=once).enqueue("bad"), "dead")
    jobs.send.enqueue(1).result(10)
    for _ in range(3):
        assert jobs.app.admin.circuits() == []
        wait_state(jobs.behave.using(retry=once, timeout=0.05).enqueue("hang"), "dead")
    assert len(jobs.app.admin.circuits()) == 1


def test_traffic_ramps_up_after_a_successful_probe(project, parked):
    jobs = project.write("""
        @app.task(circuit=Circuit("provider", failures=1, cooldown=0.5), retry=Retry(max_attempts=1))
        async def send(n):
            if n < 0:
                raise ConnectionError
            note("start", n=n)
            await ahold(f"finish-{n}")
    """)
    project.start(concurrency=50)
    wait_state(jobs.send.enqueue(-1), "dead")
    jobs.app.enqueue_many(jobs.send.prepare(n) for n in range(30))
    started = 0
    for at_once in (1, 2, 4, 8):
        parked(jobs.app, 30 - started - at_once)
        wave = project.wait_notes("start", started + at_once)[started:]
        assert len(wave) == at_once
        started += at_once
        for note in wave:
            project.flag(f"finish-{note['n']}")


def test_one_groups_dead_endpoint_does_not_delay_another(project, parked, redis):
    jobs = provider(project, cooldown=3600)
    project.flag("upB")
    project.start()
    stuck = jobs.app.enqueue_many(jobs.send.using(group="A").prepare(n, "A") for n in range(100))
    parked(jobs.app, 100)
    assert [jobs.send.using(group="B").enqueue(n, "B").result(10) for n in range(5)] == [None] * 5
    assert [circuit.group for circuit in jobs.app.admin.circuits()] == ["A"]
    assert redis.ask("KEYS", "*\tB") == []

    project.flag("upA")
    assert jobs.app.admin.reset_circuit("provider", group="A") == 1
    assert [job.result(10) for job in stuck] == [None] * 100
    assert redis.ask("KEYS", "*\tA") == []


def test_an_idle_groups_open_circuit_is_forgotten(project, redis):
    jobs = provider(project, cooldown=0.05)
    pool = project.start()
    job = jobs.send.using(group="gone", retry=jobs.Retry(max_attempts=3, base_delay=0)).enqueue(1, "gone")
    pool.wait_log("circuit opened")
    wait_state(job, "dead")
    wait_for(lambda: redis.ask("KEYS", "*gone") == [] and redis.ask("KEYS", "*:open:*") == [])


def test_a_deploy_that_removes_the_circuit_frees_its_jobs(project, parked):
    jobs = provider(project, cooldown=3600)
    pool = project.start()
    sent = jobs.app.enqueue_many(jobs.send.prepare(n) for n in range(10))
    parked(jobs.app, 10)
    project.write("@app.task\ndef send(n): return n")
    assert project.cli("reload", "--pid", str(pool.pid)).returncode == 0
    assert [job.result(10) for job in sent] == list(range(10))
