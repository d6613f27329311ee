"""Tables for people. Nothing here reads markup, so a job's text can't pose as anything else."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from rerail.views import relative

Cell = str | int | Text | None

_COLOURS = {
    "green": ("succeeded",),
    "cyan": ("running",),
    "yellow": ("retrying", "failed", "timed_out", "interrupted", "deferred", "paused", "stopping", "reloading"),
    "red": ("dead", "crashed", "lost"),
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words}
_UNLIMITED = 10_000


def console(*, stderr: bool = False) -> Console:
    """Into a pipe, lines are neither wrapped nor cut, so that grep finds them whole."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _UNLIMITED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def show(*parts: RenderableType) -> None:
    out = console()
    with out.capture() as captured:
        for part in parts:
            out.print(part)
    sys.stdout.write("".join(f"{line.rstrip(' ')}\n" for line in captured.get().split("\n")[:-1]))
    sys.stdout.flush()


def printable(value: object) -> str:
    """One line, with what a terminal would act on spelt out."""
    shown = str(value)
    return shown if shown.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in shown)


def text(value: object, style: str = "") -> Text:
    return Text(printable(value), style)


def coloured(word: str, shown: object = None) -> Text:
    """A state or an outcome, or something that stands for it, in its colour."""
    return text(word if shown is None else shown, _STYLES.get(word, ""))


def heading(title: str) -> Text:
    return Text(f"\n{title}", "bold")


def warning(message: str) -> Text:
    return text(f"! {message}", "yellow")


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, wrap: str = "", cut: Sequence[str] = ()) -> Table:
    """On a narrow terminal only the columns named by `wrap` or `cut` give way, so that ids stay whole.

    Columns that are empty throughout are left out.
    """
    filled = [each for each in zip(headers, *rows, strict=True) if any(cell not in (None, "") for cell in each[1:])]
    drawn = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    columns: list[list[Text]] = []
    for header, *cells in filled:
        numeric = any(isinstance(cell, int) or getattr(cell, "justify", None) == "right" for cell in cells)
        loose = header in (wrap, *cut) if header else len(columns) == len(filled) - 1
        drawn.add_column(header, justify="right" if numeric else "left", no_wrap=not loose, overflow="fold")
        columns.append([_cell(cell, header in cut) for cell in cells])
    for row in zip(*columns, strict=True):
        drawn.add_row(*row)
    return drawn


def _cell(cell: Cell, cut: bool) -> Text:
    shown = cell if isinstance(cell, Text) else text(f"{cell:,}" if isinstance(cell, int) else cell or "")
    if cut:
        shown.no_wrap, shown.overflow = True, "ellipsis"
    return shown


def number(count: int, word: str) -> Text:
    """A count of jobs in the state `word`. Zeros fade, so that the others stand out."""
    return Text(f"{count:,}", _STYLES.get(word, "") if count else "dim", justify="right")


def absolute(moment: datetime) -> str:
    """In UTC, as logs have it, and in a form that --since takes."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ} ({relative(moment)})"


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances a bar, which is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)
