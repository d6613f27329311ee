"""The little shop that `rerail demo` runs. Its mail provider is two files in the pool's working directory."""

import time
from pathlib import Path

from rerail import App, Circuit, Retry

OUTAGE = "provider-is-down"
REFUSED_CALLS = "refused-calls"

app = App()


@app.task(name="send_email", queue="email", retry=Retry(max_attempts=5), circuit=Circuit("mail", cooldown=2))
def send_email(to: str) -> None:
    time.sleep(0.02)
    if Path(OUTAGE).exists():
        with open(REFUSED_CALLS, "a") as calls:
            calls.write(".")
        raise ConnectionError("the mail provider answered 503")


@app.task(name="render_report")
def render_report(month: str) -> str:
    time.sleep(4)
    return f"{month}.pdf"


@app.task(name="remind")
def remind(customer: str) -> str:
    return f"reminded {customer}"


@app.task(name="charge_card", retry=Retry(max_attempts=4, base_delay=1, jitter=0))
def charge_card(order: int) -> None:
    raise RuntimeError("the card was declined")
