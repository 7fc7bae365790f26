"""Scans many files on all cores."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor

from .files import Job
from .report import Report
from .scanner import Scanner

PARALLEL_BYTES = 2 << 20
"""Less work than this is done sooner than a worker starts."""
BATCH_BYTES = 1 << 20
"""Small files go to a worker together, since each hand-over costs about as much as scanning one."""
OPENING_BYTES = 4096
"""Opening a file takes about as long as scanning this much."""
BATCHES_AHEAD = 16
"""How many batches a worker may finish while an earlier, larger one holds up the report."""
MAX_WORKERS = 60
"""Windows cannot wait for more."""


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
    workers = min(cores, len(batches), MAX_WORKERS)
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        running: deque[tuple[list[Job], Future[list[Report]]]] = deque()
        for count, batch in enumerate(batches, 1):
            running.append((batch, pool.submit(_scan_batch, scanner, batch)))
            while running and (len(running) > BATCHES_AHEAD * workers or count == len(batches)):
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
        if (size := size + job.size + OPENING_BYTES) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _scan_batch(scanner: Scanner, batch: list[Job]) -> list[Report]:
    return [scanner.scan(job) for job in batch]
