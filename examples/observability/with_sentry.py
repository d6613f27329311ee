"""Sentry hears of each failed attempt as a warning, and of the last one as an error.

SENTRY_DSN=... rerail dev with_sentry:app &
python with_sentry.py
"""

from collections.abc import Iterator

import sentry_sdk

from rerail import App, CurrentJob, Defer, GiveUp, Retry, TimeLimitExceeded

app = App()


@app.on_worker_start
def start_sentry() -> None:
    sentry_sdk.init(include_local_variables=False)  # they would hold the job's arguments


app.on_worker_stop(sentry_sdk.flush)


@app.middleware
def report(job: CurrentJob) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.set_tags({"task": job.task, "queue": job.queue, "job_id": job.id, "attempt": job.attempt})
        try:
            yield
        except Defer:
            raise
        except (Exception, TimeLimitExceeded) as error:
            scope.set_level("error" if job.is_last_attempt or isinstance(error, GiveUp) else "warning")
            sentry_sdk.capture_exception(error)
            raise


@app.task(retry=Retry(max_attempts=2, base_delay=0.1))
def charge(card: str) -> None:
    raise ConnectionError("the bank is closed")


if __name__ == "__main__":
    print(charge.enqueue("4242").id)
