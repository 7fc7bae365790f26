"""The sums over all files, in the words that the terminal and the page share."""

from collections import defaultdict
from dataclasses import astuple, dataclass

from .model import Session
from .report import Found, Report
from .skips import Skips, counted

UNKNOWN_MODEL = "unknown"
MAX_LISTED = 12
"""The summary names this many fields and reasons to skip, and counts the rest."""


@dataclass(slots=True)
class Tally:
    steps: int = 0
    chars: int = 0
    loops: int = 0
    already_cut: int = 0
    wasted_chars: int = 0
    """Only by loops that ran unguarded. What a loop cost before the guard cut it says nothing of what that saved."""
    saved_chars: int = 0
    saved_steps: int = 0

    def share(self, chars: int) -> str:
        return "-" if self.already_cut == self.loops > 0 else f"{chars / max(1, self.chars):.1%}"


class Totals:
    def __init__(self) -> None:
        self.files = 0
        self.skipped = Skips()
        self._fields: set[str] = set()
        self._by_model: defaultdict[str, Tally] = defaultdict(Tally)

    def add(self, report: Report) -> None:
        self.files += bool(report.calls) or not report.error
        self.skipped += report.skipped
        self._fields |= report.fields
        for model, calls in report.calls.items():
            tally = self._by_model[model or UNKNOWN_MODEL]
            tally.steps += calls.count
            tally.chars += calls.chars
        for found in report.loops:
            tally = self._by_model[found.place.model or UNKNOWN_MODEL]
            tally.loops += 1
            tally.already_cut += found.already_cut
            tally.wasted_chars += 0 if found.already_cut else found.wasted_chars
            tally.saved_chars += found.saved_chars
            tally.saved_steps += found.saved_steps

    @property
    def all(self) -> Tally:
        return Tally(*map(sum, zip(*map(astuple, self._by_model.values()), strict=True)))

    def table(self) -> list[list[str]]:
        """The headings, and a row for each model."""
        models = sorted(self._by_model.items(), key=lambda item: (-item[1].wasted_chars, item[0]))
        tallies = models + [("all", self.all)] * (len(models) != 1)
        columns = {
            "Model": [name for name, _ in tallies],
            "Steps": [f"{tally.steps:,}" for _, tally in tallies],
            "Loops": [f"{tally.loops:,}" for _, tally in tallies],
            "Already cut": [f"{tally.already_cut:,}" for _, tally in tallies],
            "Characters": [f"{tally.chars:,}" for _, tally in tallies],
            "Wasted": [tally.share(tally.wasted_chars) for _, tally in tallies],
            "Guard saves": [tally.share(tally.saved_chars) for _, tally in tallies],
        }
        if not self.all.already_cut:
            del columns["Already cut"]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def summary(self) -> list[str]:
        """What was read and skipped, and last what was found."""
        fields = [f"Output was read from the field{'s' * (len(self._fields) > 1)} {_listed(sorted(self._fields))}."]
        return [*fields * bool(self._fields), describe_skips(self.skipped), self._findings()]

    def _findings(self) -> str:
        tally = self.all
        found = f"{counted(tally.loops, 'loop')} in {counted(tally.steps, 'step')} of {counted(self.files, 'file')}"
        wasted = f"{tally.share(tally.wasted_chars)} of the output"
        steps = f" Stopping stuck agents saves {counted(tally.saved_steps, 'step')}." * bool(tally.saved_steps)
        if not tally.already_cut:
            return f"{found}; {wasted} was wasted.{steps}"
        if tally.already_cut == tally.loops:
            return f"{found}; the guard had already cut {'it' if tally.loops == 1 else 'them all'}."
        return f"{found}; the guard had already cut {tally.already_cut:,}, and the rest wasted {wasted}.{steps}"


def describe_skips(skipped: Skips) -> str:
    ordered = sorted((+skipped).items(), key=lambda item: (item[0].routine, -item[1], item[0].reason))
    return f"Skipped: {_listed([skip.describe(count) for skip, count in ordered], '; ') or 'nothing'}."


def describe_session(session: Session) -> str:
    """A session's title, and when it began in local time."""
    parts = [session.title, session.began and f"{session.began:%Y-%m-%d %H:%M}"]
    return " · ".join(part for part in parts if part)


def saving(found: Found, chars_unit: str = "") -> str:
    """What the guard would have saved, in the unit that matters for this kind of loop."""
    if found.level == "notice":
        return "already warned" if found.already_cut else "notice only"
    if found.already_cut:
        return "already stopped" if found.kind == "stuck" else "already cut"
    if found.kind == "stuck":
        return counted(found.saved_steps, "step")
    amount = counted(found.saved_calls, "call") if found.kind == "flood" else f"{found.saved_chars:,}{chars_unit}"
    return amount + ("" if found.saved_seconds is None else f" ({found.saved_seconds:,.1f} s)")


def _listed(items: list[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - MAX_LISTED} more"] * (len(items) > MAX_LISTED)
    return separator.join([*items[:MAX_LISTED], *more])
