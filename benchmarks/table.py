"""The words that the groups are written in: measurements, their rows, and targets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.contenders import RERAIL, Contender
from benchmarks.trial import Stage

Figures = dict[str, float]
Medians = Mapping[str, float]
"""By contender's name."""
Target = Callable[["Row", Medians], str]


@dataclass(frozen=True)
class Row:
    figure: str
    """Which of its measurement's figures the row shows."""
    title: str
    unit: str
    targets: tuple[Target, ...] = ()

    @property
    def more_is_better(self) -> bool:
        return self.unit in ("jobs/s", "% kept")


@dataclass(frozen=True)
class Measurement:
    name: str
    run: Callable[[Stage], Figures]
    rows: tuple[Row, ...]
    contenders: tuple[Contender, ...] = (RERAIL,)
    rounds: int = 3


def _verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else '**missed**'}"


def at_most(limit: float) -> Target:
    return lambda row, medians: _verdict(f"at most {limit:,g}", medians[RERAIL.name] <= limit)


def at_least(limit: float) -> Target:
    return lambda row, medians: _verdict(f"at least {limit:,g}", medians[RERAIL.name] >= limit)


def beats(factor: float, peers: tuple[Contender, ...], label: str = "") -> Target:
    """Rerail is `factor` times as good as the best of the peers."""

    def judge(row: Row, medians: Medians) -> str:
        goal = f"{'ahead of' if factor == 1 else f'{factor:g}x'} {label or peers[0].name}"
        if any(peer.name not in medians for peer in peers):
            return f"{goal}: not known"
        ours, theirs = medians[RERAIL.name], [medians[peer.name] for peer in peers]
        ratio = ours / max(theirs) if row.more_is_better else min(theirs) / ours
        return f"{_verdict(goal, ratio >= factor)} ({ratio:.2f}x)"

    return judge
