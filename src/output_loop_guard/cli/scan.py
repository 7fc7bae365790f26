"""`loop-guard scan`: find the loops in agents' logs and in files of results."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..detect import CHANNELS
from ..errors import GuardError
from ..hosts.journal import open_private
from ..scan.files import READ_ENDINGS, Job, ending_of, find_jobs, usual_homes
from ..scan.forks import Forks
from ..scan.page import Page, draw
from ..scan.report import Found, Report
from ..scan.scanner import Scanner
from ..scan.skips import NO_OUTPUT_FILE, PARTLY_READ_FILE, TOOL_FILE, UNREADABLE_FILE, Skips, counted
from ..scan.totals import Totals, describe_session, describe_skips, saving
from ..scan.workers import scan_all
from ..settings import Settings
from ..text import printable
from .options import add_settings, load_settings
from .table import format_records, format_table

_LIVE_ONLY = (
    *("enabled", "dry_run", "auto_continue", "max_trips_per_turn", "max_reasoning_chars", "notice"),
    *("journal", "verbose", "give_up", "stream_upstream", "max_held_bytes", "max_event_bytes"),
)
_PROGRESS_BYTES = 4 << 20
"""A smaller scan is over before a progress bar could be read."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 clean, 1 loops found, 2 an error."
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a folder, a pattern or -; default: the tools' usual homes"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per loop, and nothing else")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page")
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME",
        help="the field or column that holds the output, such as story or result.text; may be repeated",
    )
    parser.add_argument(
        "--channel", choices=CHANNELS, default="text", help="what a plain text file or --field holds; default text"
    )
    add_settings(parser, Settings, skip=_LIVE_ONLY)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, Settings, ignore=_LIVE_ONLY)
    scanner = Scanner(settings=settings, fields=args.field, channel=args.channel, draw=draw if args.html else None)
    results = _Results(as_json=args.json)
    paths = args.paths or _homes()
    jobs = find_jobs(paths, results.totals.skipped, lambda error: results.fail(f"{error.filename}: {error.strerror}"))
    if args.html:
        _check_page_path(args.html, jobs)
    with _progress(jobs) as (advance, clear):
        for job, report in zip(jobs, scan_all(scanner, jobs, advance), strict=True):
            if report.loops or report.warnings or report.error:
                clear()
            results.add(job, report)
    status = results.finish(paths)
    if args.html:
        with open(args.html, "w", encoding="utf-8", opener=open_private) as file:
            file.write(results.page.render(results.totals, results.problems))
    return status


class _Results:
    """Prints each file's report as it comes, and then the summary."""

    def __init__(self, *, as_json: bool) -> None:
        self.totals = Totals()
        self.page = Page()
        self.problems: list[str] = []
        self._as_json = as_json
        self._forks = Forks()
        self._unread_files = 0

    def fail(self, problem: str) -> None:
        self.problems.append(problem)
        _tell(f"loop-guard: {problem}")

    def add(self, job: Job, report: Report) -> None:
        if report.passed_over:
            unread = report.passed_over == "unread"
            self._unread_files += unread
            self.totals.skipped[UNREADABLE_FILE if unread else TOOL_FILE if job.in_home else NO_OUTPUT_FILE] += 1
            if report.warnings or not job.in_home:
                _tell(f"loop-guard: passed over {report.file}: {'; '.join(report.warnings) or report.error}")
            return
        self._forks.drop_copies(report)
        self.totals.add(report)
        for warning in report.warnings:
            _tell(f"loop-guard: warning: {report.file}: {warning}")
        if report.loops:
            self._show(report)
            self.page.add(report)
        if report.error:
            self.totals.skipped[PARTLY_READ_FILE if report.calls else UNREADABLE_FILE] += 1
            self.fail(f"{report.file}: {report.error}")

    def finish(self, paths: list[str]) -> int:
        """Print the summary, and return the exit status."""
        totals = self.totals
        if totals.files and not self._as_json:
            print(format_table(totals.table()), "", *map(printable, totals.summary()), sep="\n")
        elif notable := Skips({skip: count for skip, count in totals.skipped.items() if not skip.routine}):
            _tell(describe_skips(notable))
        if not (totals.files or self.problems):
            raise GuardError("no logs were found" + (f" in {', '.join(paths)}" if paths else ""))
        if self._unread_files and not (totals.all.loops or self.problems):
            self.fail(f"no loop was found, but {counted(self._unread_files, 'file')} that may hold one went unread")
        return 2 if self.problems else 1 if totals.all.loops else 0

    def _show(self, report: Report) -> None:
        if self._as_json:
            for found in report.loops:
                print(json.dumps(report.as_json(found)))
            return
        heading = filter(None, (report.file, describe_session(report.session)))
        table = format_records([_cells(found, report) for found in report.loops], indent="  ", whole=("Id",))
        print("\n  ".join(map(printable, heading)), table, "", sep="\n", flush=True)


def _cells(found: Found, report: Report) -> dict[str, object]:
    place, loop = found.place, found.loop
    in_block = found.kind == "block"
    return {
        "Row": place.row,
        "Id": place.id,
        "Field": place.field if len(report.fields) > 1 else None,
        "Turn": None if place.row else place.turn,
        "Step": None if place.row and place.step == 1 else place.step,
        "Channel": "steps" if found.kind == "stuck" else loop.channel,
        "Signal": loop.signal,
        "Began": loop.start if in_block else None,
        "Cut at": loop.seen_at if in_block else None,
        "Saves": saving(found),
        "What repeated": loop.excerpt,
    }


def _homes() -> list[str]:
    homes = usual_homes()
    for home in homes:
        _tell(f"Looking in {home}" + ("" if home.is_dir() else " (not there)"))
    return [str(home) for home in homes if home.is_dir()]


def _check_page_path(path: str, jobs: list[Job]) -> None:
    target = os.path.realpath(path)
    if ending_of(target) in READ_ENDINGS or any(os.path.realpath(job.file) == target for job in jobs):
        raise GuardError(f"--html {path} would overwrite a log; name the page, as in --html loops.html")
    if not os.path.isdir(os.path.dirname(target)) or os.path.isdir(target):
        raise GuardError(f"--html {path} is not a file in a folder that exists")


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def _progress(jobs: list[Job]) -> Iterator[tuple[Callable[[int], object], Callable[[], object]]]:
    """A function that advances the bar, and one that clears it before other output."""
    size = sum(job.size for job in jobs)
    if size < _PROGRESS_BYTES or not sys.stderr.isatty():
        yield (lambda count: None), (lambda: None)
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # no thread, since workers are forked
    with tqdm(total=size, unit="B", unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update, bar.clear
