"""`loop-guard trips`: show the journal."""

import argparse
import json
from collections import deque

from .. import journal
from ..errors import GuardError
from ..settings import Settings
from ..text import printable
from .table import format_table

_COLUMNS = ("time", "host", "model", "action", "channel", "signal", "seen_at", "excerpt")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--journal", metavar="FILE", help="the journal to read (or LOOP_GUARD_JOURNAL)")
    parser.add_argument("--last", type=int, metavar="N", help="show only the latest N trips")
    parser.add_argument("--json", action="store_true", help="print one JSON object per trip")


def run(args: argparse.Namespace) -> int:
    path = journal.location(Settings(journal=args.journal))
    if path is None:
        raise GuardError("the journal is off; name a file with --journal")
    if args.last is not None and args.last < 1:
        raise GuardError(f"--last must be 1 or more, not {args.last}")
    trips = deque(journal.read(path), maxlen=args.last)
    if args.json:
        for trip in trips:
            print(json.dumps(trip))
        return 0
    if trips:
        headings = [column.replace("_", " ").capitalize() for column in _COLUMNS]
        print(format_table([headings, *([trip.get(key) for key in _COLUMNS] for trip in trips)]))
    print(f"{len(trips) or 'No'} trip{'s' * (len(trips) != 1)} in {printable(str(path))}")
    return 0
