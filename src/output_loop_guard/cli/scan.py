"""`loop-guard scan`: replay logs through the detector."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..detect import CHANNELS
from ..errors import GuardError
from ..journal import open_private
from ..scan.files import LOG_NAMES, find_jobs, scan_all, usual_homes
from ..scan.page import Page, draw
from ..scan.replay import Job, Report, Scanner
from ..scan.totals import HEADINGS, Totals, saving
from ..settings import Settings
from ..text import printable
from .options import add_settings, load_settings
from .table import format_table

_LIVE_ONLY = ("enabled", "dry_run", "auto_continue", "max_trips_per_turn", "notice", "journal", "verbose")
_LOOP_HEADINGS = ("Turn", "Step", "Channel", "Signal", "Began", "Cut at", "Saves", "What repeated")
_PROGRESS_BYTES = 4 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 clean, 1 loops found, 2 an error."
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a folder or -; default: the tools' usual homes"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per loop, and nothing else")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page")
    parser.add_argument(
        "--channel", choices=CHANNELS, default="text", help="what a plain text file holds; default text"
    )
    add_settings(parser, Settings, skip=_LIVE_ONLY)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, Settings, ignore=_LIVE_ONLY)
    scanner = Scanner(settings=settings, plain_channel=args.channel, draw=draw if args.html else None)
    problems: list[str] = []

    def fail(problem: str) -> None:
        problems.append(problem)
        _tell(f"loop-guard: {problem}")

    paths = args.paths or _homes()
    jobs = find_jobs(paths, lambda error: fail(f"{error.filename}: {error.strerror}"))
    if args.html:
        _check_page_path(args.html, jobs)
    totals, page = Totals(), Page()
    with _progress(jobs) as (advance, clear):
        for job, report in zip(jobs, scan_all(scanner, jobs, advance), strict=True):
            if report.passed_over:
                if report.warnings or not job.in_home:
                    _tell(f"loop-guard: passed over {report.file}: {'; '.join(report.warnings) or report.error}")
                continue
            totals.add(report)
            if report.loops or report.warnings or report.error:
                clear()
                _show(report, as_json=args.json)
                page.add(report.loops)
            if report.error:
                fail(f"{report.file}: {report.error}")
    if not (totals.files or problems):
        raise GuardError("no logs were found" + (f" in {', '.join(paths)}" if paths else ""))
    if totals.files and not args.json:
        print(format_table([HEADINGS, *totals.rows()]), totals.summary(), sep="\n\n")
    if args.html:
        with open(args.html, "w", encoding="utf-8", opener=open_private) as file:
            file.write(page.render(totals, problems))
    return 2 if problems else 1 if totals.all["loops"] else 0


def _homes() -> list[str]:
    homes = usual_homes()
    for home in homes:
        _tell(f"Looking in {home}" + ("" if home.is_dir() else " (not there)"))
    return [str(home) for home in homes if home.is_dir()]


def _check_page_path(path: str, jobs: list[Job]) -> None:
    target = os.path.realpath(path)
    if target.lower().endswith(LOG_NAMES) or any(os.path.realpath(job.file) == target for job in jobs):
        raise GuardError(f"--html {path} would overwrite a log; name the page, as in --html loops.html")
    if not os.path.isdir(os.path.dirname(target)) or os.path.isdir(target):
        raise GuardError(f"--html {path} is not a file in a folder that exists")


def _show(report: Report, *, as_json: bool) -> None:
    for warning in report.warnings:
        _tell(f"loop-guard: warning: {report.file}: {warning}")
    if as_json:
        for found in report.loops:
            print(json.dumps(found.as_json()))
    elif report.loops:
        rows = [
            (
                it.turn,
                it.step,
                it.loop.channel,
                it.loop.signal,
                it.loop.start,
                it.loop.seen_at,
                saving(it),
                it.loop.excerpt,
            )
            for it in report.loops
        ]
        print(printable(report.file), format_table([_LOOP_HEADINGS, *rows], "  "), "", sep="\n", flush=True)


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
