"""`loop-guard trips`: show the journal."""

import argparse
import json
from collections import deque
from datetime import datetime
from typing import Any

from ..errors import GuardError
from ..hosts import journal
from ..settings import Settings
from ..text import printable
from .table import format_records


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
        print(format_records(list(map(_cells, trips)), whole=("Session",)))
    print(f"{len(trips) or 'No'} trip{'s' * (len(trips) != 1)} in {printable(str(path))}")
    return 0


def _cells(trip: dict[str, Any]) -> dict[str, object]:
    # A stuck agent or a flood of calls lies in no one text, so it has a count in place of a channel and an offset.
    across_calls = trip.get("seen_at") == 0
    return {
        "Time": _local_time(trip.get("time")),
        "Host": trip.get("host"),
        "Session": trip.get("session"),
        "Model": trip.get("model"),
        "Action": trip.get("action"),
        "Channel": None if across_calls else trip.get("channel"),
        "Signal": trip.get("signal"),
        "Seen at": _count(trip) if across_calls else trip.get("seen_at"),
        "Excerpt": trip.get("excerpt"),
    }


def _count(trip: dict[str, Any]) -> str:
    return f"{trip.get('copies')} {'rounds' if trip.get('signal') == 'call-flood' else 'steps'}"


def _local_time(value: Any) -> object:
    """The journal keeps UTC. A time that cannot be read is shown as it stands."""
    try:
        return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M:%S}"
    except (TypeError, ValueError, OverflowError, OSError):
        return value
