import pytest

from tests.support.waiting import wait_for, wait_state

LIMITED = """
@app.task(max_running=1, retry=Retry(max_attempts=1))
def one_at_a_time(how="return"):
    note("start", how=how)
    if how == "raise":
        raise ValueError
    if how == "defer":
        raise Defer(3600)
    if how == "crash":
        os._exit(1)
    if how == "hang":
        hold("finish")

@app.task(max_running=3)
def three_at_a_time():
    note("step", by=1)
    time.sleep(0.01)
    note("step", by=-1)

@app.task(rate=Rate(10, per=0.3))
def rated(seconds=0):
    note("start")
    time.sleep(seconds)

@app.task(rate=Rate(1, per=3600))
def hourly(): pass

@app.task
def free(n=0):
    note("free", n=n)
"""


@pytest.mark.parametrize(("concurrency", "seconds"), [(1, 0), (8, 0.12)])
def test_a_rate_holds_in_every_window_across_pools(project, concurrency, seconds):
    jobs = project.write(LIMITED)
    for _ in range(2):
        project.start(workers=2, concurrency=concurrency)
    for job in jobs.app.enqueue_many(jobs.free.prepare() for _ in range(2000))[-1:]:
        job.result(20)  # so that the workers lease by the batch
    sent = jobs.app.enqueue_many(jobs.rated.prepare(seconds) for _ in range(60))
    assert [job.result(30) for job in sent] == [None] * 60
    starts = sorted(note["at"] for note in project.notes("start"))
    assert len(starts) == 60
    assert min(eleventh - first for first, eleventh in zip(starts, starts[10:], strict=False)) >= 0.3


def test_a_rate_holds_for_each_group_apart_and_spends_no_attempt(project, parked):
    jobs = project.write(LIMITED)
    project.start()
    first, second = (jobs.hourly.using(group="a").enqueue() for _ in range(2))
    first.result(10)
    parked(jobs.app, 1)
    assert jobs.hourly.using(group="b").enqueue().result(10) is None
    assert (second.info().state, second.info().attempts) == ("waiting", [])


def test_max_running_holds_across_pools(project):
    jobs = project.write(LIMITED)
    for _ in range(2):
        project.start(workers=2, concurrency=4)
    for job in jobs.app.enqueue_many(jobs.three_at_a_time.prepare() for _ in range(100)):
        job.result(30)
    running = most = 0
    for note in project.notes("step"):
        running += note["by"]
        most = max(most, running)
    assert most == 3


def test_a_slot_is_freed_however_the_attempt_ends(project):
    jobs = project.write(LIMITED)
    project.start(workers=2)
    task = jobs.one_at_a_time
    ended = [task.enqueue(how) for how in ("return", "raise", "defer", "crash")]
    ended.append(task.using(timeout=0.05).enqueue("hang"))
    cancelled = task.enqueue("hang")
    last = task.enqueue()
    wait_state(cancelled, "running")
    project.wait_notes("start", 6)
    cancelled.cancel()
    last.result(20)
    outcomes = [job.info().attempts[0].outcome for job in (*ended, cancelled)]
    assert outcomes == ["succeeded", "failed", "deferred", "crashed", "timed_out", "cancelled"]


def test_a_lost_hosts_slot_is_freed(project, parked):
    jobs = project.write(LIMITED)
    doomed = project.start(lease_timeout=2)
    lost = jobs.one_at_a_time.enqueue("hang")
    project.wait_notes("start")
    project.start()
    following = jobs.one_at_a_time.enqueue()
    parked(jobs.app, 1)
    doomed.kill()
    following.result(20)
    assert lost.info().attempts[0].outcome == "lost"


def test_one_groups_backlog_does_not_delay_the_others(project):
    jobs = project.write(LIMITED)
    jobs.app.enqueue_many(jobs.free.using(group="huge").prepare(0) for _ in range(5000))
    small = jobs.free.using(group="small").enqueue(1)
    project.start()
    small.result(20)
    assert [note["n"] for note in project.notes("free")].index(1) < 300


def test_idle_groups_leave_nothing_in_redis(project, redis):
    jobs = project.write(LIMITED)
    project.start(concurrency=4)
    tasks = [task.using(group=f"tenant{n}") for task in (jobs.rated, jobs.one_at_a_time) for n in range(10)]
    for job in jobs.app.enqueue_many(task.prepare() for task in tasks * 3):
        job.result(20)
    wait_for(lambda: redis.ask("KEYS", "*tenant*") == [])
    assert redis.ask("EXISTS", *(f"rerail:{{default}}:{key}" for key in ("slots", "lanes", "gates", "ages"))) == 0


def test_a_paused_task_waits_while_its_queue_runs(project, parked):
    jobs = project.write(LIMITED)
    jobs.app.pause("default", jobs.free)
    project.start()
    held = [jobs.free.enqueue(0), jobs.free.using(group="g").enqueue(1), jobs.free.enqueue(2)]
    assert jobs.rated.enqueue().result(10) is None
    parked(jobs.app, 3)
    assert project.notes("free") == []
    assert project.cli("queues", "resume", "default", "--task", "jobs.free").returncode == 0
    assert [job.result(10) for job in held] == [None] * 3


def test_a_paused_queue_waits_while_the_others_run(project):
    jobs = project.write(LIMITED)
    project.start("-q", "default", "-q", "other", queue_order="strict")
    assert project.cli("queues", "pause", "default").returncode == 0
    held = jobs.free.enqueue()
    assert jobs.rated.using(queue="other").enqueue().result(10) is None
    assert held.info().state == "waiting"
    jobs.app.resume("default")
    assert held.result(10) is None


def test_resuming_frees_more_groups_than_one_script_handles(project, parked):
    jobs = project.write(LIMITED)
    jobs.app.pause("default", "jobs.free")
    project.start()
    jobs.app.enqueue_many(jobs.free.using(group=str(n)).prepare(n) for n in range(1000))
    parked(jobs.app, 1000)
    jobs.app.resume("default", "jobs.free")
    assert sorted(note["n"] for note in project.wait_notes("free", 1000)) == list(range(1000))
