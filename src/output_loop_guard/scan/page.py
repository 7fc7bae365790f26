"""The report as one self-contained HTML page, with no script."""

import heapq
import html
from collections.abc import Iterable
from importlib.resources import files

from ..detect import Loop, novelty
from ..text import printable
from .replay import Found
from .totals import HEADINGS, Totals, saving

MAX_LOOPS = 500
"""The page shows the loops that wasted most."""
PLOT_WIDTH, PLOT_HEIGHT, PLOT_POINTS = 1000, 60, 250
KEPT_CHARS, CUT_CHARS, SAVED_CHARS = 900, 1200, 400


def draw(text: str, loop: Loop) -> str:
    """A loop's plot and shaded text."""
    kept, cut, saved = text[: loop.keep], text[loop.keep : loop.seen_at], text[loop.seen_at :]
    return (
        _plot(text, loop)
        + f'<pre>{_gap(len(kept) - KEPT_CHARS)}<span class="kept">{_escape(kept[-KEPT_CHARS:])}</span>'
        + f'<span class="cut">{_escape(cut[:CUT_CHARS])}</span>{_gap(len(cut) - CUT_CHARS)}'
        + f'<span class="saved">{_escape(saved[:SAVED_CHARS])}</span>{_gap(len(saved) - SAVED_CHARS)}</pre>'
    )


class Page:
    def __init__(self) -> None:
        self._worst: list[Found] = []

    def add(self, loops: Iterable[Found]) -> None:
        self._worst = heapq.nlargest(MAX_LOOPS, [*self._worst, *loops], key=lambda found: found.wasted_chars)

    def render(self, totals: Totals, problems: list[str]) -> str:
        style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
        rows = [_cells("th", HEADINGS), *(_cells("td", row) for row in totals.rows())]
        shown = f" These are the {MAX_LOOPS} largest." if totals.all["loops"] > MAX_LOOPS else ""
        legend = (
            '<p class="legend">Each plot shows new information along the stream. '
            'Text is <span class="kept">kept</span>, '
            f'<span class="cut">cut</span>, or <span class="saved">never generated</span> under the guard.{shown}</p>'
        )
        return (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
            f"<title>Output loops</title><style>{style}</style>\n"
            f"<main><h1>Output loops</h1><p>{totals.summary()}</p><table>{''.join(rows)}</table>\n"
            + "".join(f'<p class="problem">{_escape(problem)}</p>\n' for problem in problems)
            + legend * bool(self._worst)
            + "".join(map(_section, self._worst))
            + "</main></html>\n"
        )


def _section(found: Found) -> str:
    loop = found.loop
    place = [found.file, f"turn {found.turn}, step {found.step}" * bool(found.turn), found.model]
    copies = f", {loop.copies} copies of {loop.period:,} characters" if loop.period else ""
    saves = saving(found) if found.already_cut else f"saves {saving(found)}"
    return (
        f"<section><h2>{loop.signal} in {loop.channel}{copies}<b>{saves}</b></h2>"
        f'<p class="place">{_escape(" · ".join(filter(None, place)))}</p>{found.picture}</section>\n'
    )


def _plot(text: str, loop: Loop) -> str:
    # A long tail is flat, and would squeeze the onset and the cut into one line.
    shown = min(len(text), max(3 * loop.seen_at, 4000))
    shares = novelty(text[:shown])
    size = -(-len(shares) // PLOT_POINTS)
    means = [sum(group := shares[at : at + size]) / len(group) for at in range(0, len(shares), size)]
    top = max(*means, 0.3)
    points = " ".join(
        f"{(at + side) * PLOT_WIDTH / len(means):.0f},{PLOT_HEIGHT - 1 - mean / top * (PLOT_HEIGHT - 4):.0f}"
        for at, mean in enumerate(means)
        for side in (0, 1)
    )
    onset, cut = (PLOT_WIDTH * offset / shown for offset in (loop.start, loop.seen_at))
    return (
        f'<svg viewBox="0 0 {PLOT_WIDTH} {PLOT_HEIGHT}" preserveAspectRatio="none" role="img" '
        'aria-label="New information along the stream">'
        f'<polygon points="0,{PLOT_HEIGHT} {points} {PLOT_WIDTH},{PLOT_HEIGHT}"/>'
        f'<path class="onset" d="M{onset:.0f} 0V{PLOT_HEIGHT}"/>'
        f'<path class="trip" d="M{cut:.0f} 0V{PLOT_HEIGHT}"/></svg>'
        f'<p class="axis"><span class="onset">onset at {loop.start:,}</span>'
        f'<span class="trip">cut at {loop.seen_at:,}</span>'
        f"<span>{f'first {shown:,} of ' * (shown < len(text))}{len(text):,} characters</span></p>"
    )


def _cells(tag: str, values: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_escape(value)}</{tag}>" for value in values) + "</tr>"


def _gap(chars: int) -> str:
    return f'<span class="gap">… {chars:,} characters …</span>' if chars > 0 else ""


def _escape(text: str) -> str:
    return html.escape("\n".join(printable(line.replace("\t", "    ")) for line in text.split("\n")))
