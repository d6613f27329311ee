"""Bar charts, two abreast, as one SVG."""

from html import escape
from typing import NamedTuple

WIDTH, HEIGHT, LINE, LABELS, BAR = 440, 190, 20, 76, 290


class Panel(NamedTuple):
    title: str
    bars: list[tuple[str, float, str]]
    """Name, value, and the value as text."""


def _panel(panel: Panel, highlight: str) -> str:
    longest = max(value for _, value, _ in panel.bars)
    parts = [f'<text x="0" y="14" font-weight="bold">{escape(panel.title)}</text>']
    for place, (name, value, text) in enumerate(panel.bars):
        top, length = 26 + place * LINE, max(1, round(BAR * value / longest))
        colour = "#1f6feb" if name == highlight else "#a8b1bb"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 12}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{length}" height="{LINE - 5}" fill="{colour}"/>',
            f'<text x="{LABELS + length + 6}" y="{top + 12}">{text}</text>',
        ]
    return "\n".join(parts)


def draw(panels: list[Panel], highlight: str) -> str:
    width, height = 2 * WIDTH + 16, (len(panels) + 1) // 2 * HEIGHT + 8
    placed = "".join(
        f'<g transform="translate({16 + place % 2 * WIDTH} {12 + place // 2 * HEIGHT})">\n'
        f"{_panel(panel, highlight)}\n</g>\n"
        for place, panel in enumerate(panels)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">\n'
        f'<rect width="100%" height="100%" fill="#fff"/>\n{placed}</svg>\n'
    )
