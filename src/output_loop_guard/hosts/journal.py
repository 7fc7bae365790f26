"""The record of trips: versioned JSON Lines, private to the user, bounded, safe with several writers."""

import dataclasses
import json
import logging
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..core.trip import Trip
from ..errors import GuardError
from ..settings import Settings

VERSION = 1
MAX_FILE_BYTES = 4 << 20
"""A full file replaces the one older file, so the journal takes at most twice this."""
MAX_LABEL_CHARS = 200
"""Model and session names come from clients."""
LOCK_SECONDS = 1.0
"""A stuck writer must not stall a stream for longer."""

logger = logging.getLogger(__name__)


def location(settings: Settings) -> Path | None:
    """The journal's file: the setting, else `LOOP_GUARD_JOURNAL`, else the default. `None` if it is off."""
    chosen = settings.journal or os.environ.get("LOOP_GUARD_JOURNAL")
    if chosen:
        return None if chosen == "off" else Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_state_path("output-loop-guard", appauthor=False) / "trips.jsonl"


def record(settings: Settings, trip: Trip, *, host: str, model: str | None = None, session: str | None = None) -> None:
    """Log a trip and append it. A failure is logged, never raised: the stream matters more than its record."""
    logger.warning("%s", trip)
    entry = {
        "version": VERSION,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "id": trip.id,
        "host": host,
        "model": model and model[:MAX_LABEL_CHARS],
        "session": session and session[:MAX_LABEL_CHARS],
        "action": trip.action,
        "attempt": trip.attempt,
        **dataclasses.asdict(trip.loop),
    }
    try:
        if path := location(settings):
            _append(path, json.dumps(entry).encode() + b"\n")
    except (OSError, RuntimeError) as error:  # RuntimeError: the user has no home folder
        logger.warning("the trip was not written to the journal: %s", str(error))  # its traceback holds the request


def read(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the trips, oldest first. A torn or foreign line costs a warning."""
    for file in filter(Path.exists, (_older(path), path)):
        if file.stat().st_size > 16 * MAX_FILE_BYTES:
            raise GuardError(f"{file} is no journal: it is larger than {16 * MAX_FILE_BYTES} bytes")
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                try:
                    entry = json.loads(line)
                except (ValueError, RecursionError):
                    entry = None
                if isinstance(entry, dict) and entry.get("version") == VERSION:
                    yield entry
                else:
                    logger.warning("%s, line %d: skipped, not a version %d trip", file, number, VERSION)


def open_private(name: str, flags: int) -> int:
    """An `opener` for a file that holds conversation text."""
    return os.open(name, flags, 0o600)


def _older(path: Path) -> Path:
    return path.with_name(path.name + ".1")


def _append(path: Path, line: bytes) -> None:
    from filelock import FileLock

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name(path.name + ".lock"), timeout=LOCK_SECONDS, mode=0o600):
        if path.exists() and path.stat().st_size + len(line) > MAX_FILE_BYTES:
            path.replace(_older(path))
        with open(path, "a+b", opener=open_private) as file:
            file.seek(max(file.tell() - 1, 0))
            torn = file.read(1) not in (b"", b"\n")  # as a full disk leaves it
            file.write(b"\n" * torn + line)
