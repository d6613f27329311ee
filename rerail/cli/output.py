"""Tables for people. Nothing here reads markup, so a job's text can't pose as anything else."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from io import TextIOWrapper
from typing import cast

from rich.console import Console
from rich.text import Text

from rerail.views import relative

Part = str | Text
Cell = str | int | Text | None

_COLOURS = {
    "green": ("succeeded",),
    "cyan": ("running",),
    "yellow": ("retrying", "failed", "timed_out", "interrupted", "deferred", "paused", "stopping", "reloading"),
    "red": ("dead", "crashed", "lost"),
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words}
_UNLIMITED = 10_000
_READABLE, _NARROWEST = 24, 8
_DEEPEST_HANG = 8
_GAP = "  "


@cache
def console(*, stderr: bool = False) -> Console:
    """Into a pipe, lines are neither wrapped nor cut, so that grep finds them whole."""
    stream = cast(TextIOWrapper, sys.stderr if stderr else sys.stdout)
    stream.reconfigure(errors="backslashreplace")  # a job's text may not fit the locale's encoding
    width = None if stream.isatty() else _UNLIMITED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def joined(parts: Iterable[Part]) -> Text:
    return Text("\n").join(Text(part) if isinstance(part, str) else part for part in parts)


def show(*parts: Part) -> None:
    """A line that is too long for the terminal breaks between words, so that ids stay whole for copying."""
    for part in parts:
        # A line at a time: the time that rich takes grows with the square of a text's length.
        for line in joined([part]).split(allow_blank=True):
            console().print(line, soft_wrap=not console().is_terminal or fits(line), overflow="fold")


def fits(line: Text) -> bool:
    return line.cell_len <= console().width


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


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, cut: Sequence[str] = (), spare: Sequence[str] = ()
) -> Text:
    """Columns that are empty throughout are left out. On a narrow terminal, `spare` ones go and `cut` ones shrink.

    Rich's own tables squeeze names and ids out of sight there, and take seconds for a long listing.
    """
    columns = {
        str(header): [text(header, "dim"), *map(_cell, cells)]
        for header, *cells in zip(headers, *rows, strict=True)
        if any(cell not in (None, "") for cell in cells)
    }
    natural = {header: max(cell.cell_len for cell in cells) for header, cells in columns.items()}
    widths = _fit(natural, console().width, cut, spare)
    for header, width in widths.items():
        for cell in columns[header]:
            cell.overflow = "ellipsis"
            cell.align("right" if columns[header][-1].justify == "right" else "left", width)
    lines = [Text(_GAP).join(row) for row in zip(*(columns[header] for header in widths), strict=True)]
    for line in lines:
        line.rstrip()
    return joined(lines)


def _fit(natural: dict[str, int], room: int, cut: Sequence[str], spare: Sequence[str]) -> dict[str, int]:
    widths = {header: min(width, _READABLE) if header in cut else width for header, width in natural.items()}

    def left() -> int:
        return room - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for header in spare:
        if left() < 0:
            widths.pop(header, None)
    loose = sorted(widths.keys() & cut, key=natural.__getitem__)
    for done, header in enumerate(loose):
        widths[header] = min(natural[header], max(_NARROWEST, widths[header] + left() // (len(loose) - done)))
    return widths


def _cell(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else number(cell) if isinstance(cell, int) else text(cell or "")


def indented(lead: str, value: object, style: str = "", follow: str | None = None) -> Iterator[Text]:
    """Wrapped to the terminal's width. Lines after the first start with `follow`, or else with `lead` again."""
    if not (shown := printable(value)).strip():
        return
    hang = min(len(shown) - len(shown.lstrip()), _DEEPEST_HANG)
    for line in Text(shown[hang:], style).wrap(console(), max(_READABLE, console().width - len(lead) - hang)):
        line.rstrip()
        yield Text.assemble((lead, "dim"), " " * hang, line)
        lead = follow or lead


def number(count: int, word: str = "") -> Text:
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
