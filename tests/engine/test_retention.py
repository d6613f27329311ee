"""How long finished jobs stay."""

from tests.engine.common import counts, wait_counts
from tests.support.waiting import wait_for, wait_state

TASKS = """
@app.task
def echo(value):
    if value == "die":
        raise GiveUp
    return value
"""


def test_finished_jobs_go_by_age_and_dead_letters_stay(project):
    m = project.write(TASKS)
    dead, later = m.echo.enqueue("die"), m.echo.using(delay=600).enqueue(0)
    m.echo.enqueue("cancelled").cancel()
    m.app.enqueue_many(m.echo.prepare(n) for n in range(3000))
    project.start(keep_finished="0.5s")
    wait_counts(m.app, dead=1, scheduled=1)
    assert {info.id for info in m.app.jobs()} == {dead.id, later.id}


def test_dead_letters_go_when_keep_dead_says_so(project):
    m = project.write(TASKS)
    m.echo.enqueue("die"), m.echo.enqueue("kept")
    project.start(keep_dead="0.5s")
    wait_counts(m.app, succeeded=1)
    assert [info.result for info in m.app.jobs()] == ["kept"]


def test_oldest_finished_jobs_go_when_they_take_too_much_memory(project):
    m = project.write(TASKS)
    dead = m.echo.enqueue("die")
    project.start(keep_finished_memory="1MB")
    jobs = [wait_state(m.echo.enqueue(bytes(50_000)), "succeeded").id for _ in range(30)]
    wait_for(lambda: counts(m.app)["succeeded"] <= 10)
    kept = {info.id for info in m.app.jobs(state="succeeded")}
    assert (len(kept) >= 8, kept, dead.info().state) == (True, set(jobs[-len(kept) :]), "dead")
