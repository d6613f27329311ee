"""Never run, only type-checked. Each line that ends in `# wrong` must be rejected, and no other."""

from collections.abc import Iterator
from typing import assert_type

from rerail import App, CurrentJob, Job, OutgoingJob, Retry, current_job

app = App(task_defaults={"timeout": 5})


@app.task
def add(a: int, b: int = 0) -> int:
    return a + b


@app.task(queue="email", retry=Retry(max_attempts=3))
async def send(to: str, *, subject: str) -> list[str]:
    return [to, subject, current_job().id]


@app.on_enqueue
def stamp(job: OutgoingJob) -> None:
    job.meta["by"] = "me"


@app.middleware
def around(job: CurrentJob) -> Iterator[None]:
    yield


async def use() -> None:
    assert_type(add(1), int)
    assert_type(add.enqueue(1, b=2), Job[int])
    assert_type(add.using(delay=5).prepare(1).enqueue().result(), int)
    assert_type(await send("a", subject="b"), list[str])
    assert_type(send.enqueue("a", subject="b").result(), list[str])
    assert_type(await (await send.aenqueue("a", subject="b")).aresult(), list[str])
    app.enqueue_many([add.prepare(1), send.prepare("a", subject="b")])
    with app.testing() as t:
        assert_type(t.run(add.prepare(1)), int)

    add.enqueue("1")  # wrong
    add.enqueue()  # wrong
    add.prepare(1, c=2)  # wrong
    add.using(delay=5).enqueue(None)  # wrong
    add.using(dealy=5)  # wrong
    add.enqueue(1).result().upper()  # wrong
    await send.aenqueue("a", "b")  # wrong
    send.enqueue("a", subject=1)  # wrong
    app.task(queue=1)  # wrong
