"""The report as one self-contained HTML page, with no script."""

import heapq
import html
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

from ..detect import Loop, novelty
from ..text import printable
from .report import Found, Report
from .totals import Totals, describe_session, saving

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


@dataclass(frozen=True, slots=True)
class _Section:
    found: Found
    file: str
    session: str


class Page:
    def __init__(self) -> None:
        self._worst: list[_Section] = []

    def add(self, report: Report) -> None:
        sections = [_Section(found, report.file, describe_session(report.session)) for found in report.loops]
        self._worst = heapq.nlargest(MAX_LOOPS, self._worst + sections, key=lambda section: section.found.wasted_chars)

    def render(self, totals: Totals, problems: list[str]) -> str:
        style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
        headings, *rows = totals.table()
        *notes, findings = totals.summary()
        shown = f" These are the {MAX_LOOPS} largest." if totals.all.loops > MAX_LOOPS else ""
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
            f"<main><h1>Output loops</h1><p>{_escape(findings)}</p>"
            f"<table>{_cells('th', headings)}{''.join(_cells('td', row) for row in rows)}</table>\n"
            f'<p class="notes">{_escape(" ".join(notes))}</p>\n'
            + "".join(f'<p class="problem">{_escape(problem)}</p>\n' for problem in problems)
            + legend * bool(self._worst)
            + "".join(map(_section, self._worst))
            + "</main></html>\n"
        )


def _section(section: _Section) -> str:
    found, place = section.found, section.found.place
    where = [
        section.session,
        section.file,
        f"row {place.row}" if place.row else f"turn {place.turn}, step {place.step}" * bool(place.turn),
        f"id {place.id}" * (place.id is not None),
        place.model,
    ]
    saves = "saves " * (not found.already_cut and found.level != "notice") + saving(found, " characters")
    picture = found.picture or f'<pre><span class="cut">{_escape(found.loop.excerpt)}</span></pre>'
    return (
        f"<section><h2>{_escape(_heading(found))}<b>{saves}</b></h2>"
        f'<p class="place">{_escape(" · ".join(filter(None, where)))}</p>{picture}</section>\n'
    )


def _heading(found: Found) -> str:
    loop = found.loop
    if found.kind == "stuck":
        return f"stuck agent ({loop.signal}), {loop.copies} steps with no progress"
    if found.kind == "flood":
        return f"{loop.signal} in one reply"
    copies = f", {loop.copies} copies of {loop.period:,} characters" if loop.period else ""
    return f"{loop.signal} in {loop.channel}{copies}"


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
