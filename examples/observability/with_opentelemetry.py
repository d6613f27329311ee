"""Each attempt is a span in the trace that enqueued its job.

rerail dev with_opentelemetry:app &
python with_opentelemetry.py
"""

from collections.abc import Iterator

from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from rerail import App, CurrentJob, Defer, OutgoingJob

app = App()
tracer = trace.get_tracer(__name__)

# Workers import the app after they are forked, so each gets an exporting thread of its own.
provider = TracerProvider()
exporter = ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\n")  # or OTLP's
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=200))
trace.set_tracer_provider(provider)
app.on_worker_stop(provider.force_flush)


@app.on_enqueue
def carry_context(job: OutgoingJob) -> None:
    propagate.inject(job.meta)


@app.middleware
def span(job: CurrentJob) -> Iterator[None]:
    attributes = {"messaging.message.id": job.id, "messaging.destination.name": job.queue, "attempt": job.attempt}
    deferred = None
    with tracer.start_as_current_span(job.task, propagate.extract(job.meta), trace.SpanKind.CONSUMER, attributes):
        try:
            yield
        except Defer as error:  # not an error of the span's
            deferred = error
    if deferred:
        raise deferred


@app.task
def resize(image: str) -> str:
    with tracer.start_as_current_span("download"):
        return f"small-{image}"


if __name__ == "__main__":
    with tracer.start_as_current_span("upload"):
        resize.enqueue("cat.png").result(timeout=30)
