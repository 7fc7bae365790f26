"""The sums over all files, as the table and the page both show them."""

from collections import Counter, defaultdict

from .replay import Found, Report

HEADINGS = ("Model", "Steps", "Loops", "Characters", "Wasted", "Guard saves")


class Totals:
    def __init__(self) -> None:
        self.files = 0
        self._by_model: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, report: Report) -> None:
        self.files += bool(report.totals) or not report.error
        for model, counts in report.totals.items():
            self._by_model[model].update(counts)

    @property
    def all(self) -> Counter[str]:
        return sum(self._by_model.values(), Counter())

    def rows(self) -> list[tuple[str, ...]]:
        models = sorted(self._by_model.items(), key=lambda item: (-item[1]["wasted"], item[0]))
        return [_row(name, counts) for name, counts in models + [("all", self.all)] * (len(models) != 1)]

    def summary(self) -> str:
        counts = self.all
        return (
            f"{_counted(counts['loops'], 'loop')} in {_counted(counts['steps'], 'step')} "
            f"of {_counted(self.files, 'file')}; {_share(counts, 'wasted')} of the output was wasted."
        )


def saving(found: Found) -> str:
    if found.already_cut:
        return "already cut"
    return f"{found.saved_chars:,}" + ("" if found.saved_seconds is None else f" ({found.saved_seconds:,.1f} s)")


def _row(name: str, counts: Counter[str]) -> tuple[str, ...]:
    numbers = (f"{counts[key]:,}" for key in ("steps", "loops", "chars"))
    return (name, *numbers, _share(counts, "wasted"), _share(counts, "saved"))


def _share(counts: Counter[str], key: str) -> str:
    return f"{counts[key] / max(1, counts['chars']):.1%}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
