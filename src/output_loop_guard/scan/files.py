"""Finds the files to scan, and scans them on all cores."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path

from ..hosts.dsh.runtime import find_home
from .replay import Job, Report, Scanner

LOG_NAMES = (".jsonl", ".ndjson", ".jsonl.zstd", ".jsonl.zst")
PARALLEL_BYTES = 2 << 20
"""Less work than this is done sooner than a worker starts."""
BATCH_BYTES = 1 << 20


def usual_homes() -> list[Path]:
    claude, codex = (
        Path(os.environ.get(variable) or default).expanduser()
        for variable, default in (("CLAUDE_CONFIG_DIR", "~/.claude"), ("CODEX_HOME", "~/.codex"))
    )
    return [find_home() / "sessions", claude / "projects", codex / "sessions", codex / "archived_sessions"]


def find_jobs(paths: Sequence[str], on_error: Callable[[OSError], None]) -> list[Job]:
    """Each file once. In folders, only regular files with the ending of a log or, outside a tool's home, of text."""
    jobs: dict[str, Job] = {}
    for path in paths:
        is_folder = path != "-" and os.path.isdir(path)
        in_home = is_folder and _is_home(Path(path))
        for file in _walk(path, LOG_NAMES if in_home else (*LOG_NAMES, ".txt"), on_error) if is_folder else [path]:
            named = not is_folder or os.path.basename(file).startswith(("session.", "rollout-"))
            size = os.path.getsize(file) if os.path.isfile(file) else 0
            jobs.setdefault(
                file if file == "-" else os.path.realpath(file), Job(file=file, named=named, in_home=in_home, size=size)
            )
    return list(jobs.values())


def _is_home(folder: Path) -> bool:
    known = (".dsh", ".claude", ".codex")
    homes = [home.resolve() for home in usual_homes()]
    return (
        any(folder.resolve() in (home, home.parent) for home in homes)
        or any(part in known for part in folder.resolve().parts)
        or any((folder / name).is_dir() for name in (*known, "sessions", "projects"))
    )


def _walk(top: str, names: tuple[str, ...], on_error: Callable[[OSError], None]) -> Iterator[str]:
    for folder, subfolders, files in os.walk(top, onerror=on_error):
        subfolders[:] = sorted(name for name in subfolders if name not in ("node_modules", ".git", "tool-results"))
        logs = sorted(name for name in files if name.lower().endswith(names))
        if "session.lock" in files:  # DSH keeps the older file when it migrates a session
            versions = [name for name in logs if name.startswith("session.")]
            logs = [name for name in logs if name not in versions] + sorted(versions, key=_version)[-1:]
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in logs))


def _version(name: str) -> int:
    part = name.split(".")[1].removeprefix("v")
    return int(part) if part.isdecimal() else 0


def scan_all(scanner: Scanner, jobs: Sequence[Job], advance: Callable[[int], object]) -> Iterator[Report]:
    """Reports in the order of `jobs`. `advance` is told of the bytes done."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    batches = list(_batches(jobs))
    if (
        cores < 2
        or len(batches) < 2
        or sum(job.size for job in jobs) < PARALLEL_BYTES
        or not all(os.path.isfile(job.file) for job in jobs)
    ):
        yield from (scanner.scan(job, advance) for job in jobs)
        return
    workers = min(cores, len(batches), 60)
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        running: deque[tuple[list[Job], Future[list[Report]]]] = deque()
        for count, batch in enumerate(batches, 1):
            running.append((batch, pool.submit(_scan_batch, scanner, batch)))
            while running and (len(running) > 16 * workers or count == len(batches)):
                done, future = running.popleft()
                yield from future.result()
                advance(sum(job.size for job in done))
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    batch: list[Job] = []
    size = 0
    for job in jobs:
        batch.append(job)
        if (size := size + job.size + 4096) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _scan_batch(scanner: Scanner, batch: list[Job]) -> list[Report]:
    return [scanner.scan(job) for job in batch]
