"""Counts a model call once, although a forked session holds a copy of every call before the fork.

The first file that holds a call keeps it. So a fork whose parent is gone, or was not scanned, still shows its loops.
"""

from itertools import product

from .report import Report
from .skips import FORKED_STEP


class Forks:
    def __init__(self) -> None:
        self._seen: dict[str, set[int]] = {}
        """The fingerprints of the calls in each family of sessions."""
        self._last: Report | None = None

    def drop_copies(self, report: Report) -> None:
        """Take out of `report` the calls that an earlier file held, and their loops."""
        self._remember_last()
        self._last = report
        families = [self._seen[name] for name in report.session.families if name in self._seen]

        def is_copy(fingerprint: int | None) -> bool:
            return any(fingerprint in family for family in families)

        if families:
            report.loops = [found for found in report.loops if not is_copy(found.fingerprint)]
            for calls in report.calls.values():
                copies = [size for key, size in zip(calls.fingerprints, calls.sizes, strict=True) if is_copy(key)]
                calls.count -= len(copies)
                calls.chars -= sum(copies)
                report.skipped[FORKED_STEP] += len(copies)

    def _remember_last(self) -> None:
        """This waits for the next file, so that a scan of one huge log holds no set of its calls."""
        if self._last:
            for name, calls in product(self._last.session.families, self._last.calls.values()):
                self._seen.setdefault(name, set()).update(calls.fingerprints)
