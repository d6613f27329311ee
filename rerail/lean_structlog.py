"""structlog without rich, which it imports whenever it can, at a cost in memory and start-up time."""

import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from types import SimpleNamespace

__all__ = ["structlog"]


def _on_first_use(module: str, name: str) -> Callable[..., object]:
    return lambda *args, **kwargs: attrgetter(name)(import_module(module))(*args, **kwargs)


if "rich" in sys.modules or "structlog" in sys.modules:
    import structlog
else:
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog
    finally:
        del sys.modules["rich"]
    # An app that asks for structlog's RichTracebackFormatter still gets it.
    vars(structlog.dev).update(
        Console=_on_first_use("rich.console", "Console"),
        Traceback=SimpleNamespace(from_exception=_on_first_use("rich.traceback", "Traceback.from_exception")),
    )
