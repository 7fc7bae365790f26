"""Finds the files to scan, and counts those that it leaves out."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ..hosts.dsh.runtime import find_home
from .skips import REPLACED_LOG, TOOL_FILE, Skip, Skips
from .source import PACKED_ENDINGS

LINES_ENDINGS = (".jsonl", ".ndjson")
JSON_ENDINGS = (*LINES_ENDINGS, ".json")
TABLE_ENDINGS = (".csv", ".tsv")
PROSE_ENDINGS = (".txt", ".text", ".md", ".markdown", ".mmd")
TEXT_ENDINGS = (*PROSE_ENDINGS, ".log", ".out")
READ_ENDINGS = (*JSON_ENDINGS, *TABLE_ENDINGS, *TEXT_ENDINGS)

_HOME_NAMES = (".dsh", ".claude", ".codex")
_LOG_FOLDERS = ("sessions", "archived_sessions", "projects")
_UNSEARCHED_FOLDERS = (".git", "node_modules", ".venv", "__pycache__")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One file to scan."""

    file: str
    named: bool
    """The user named this file, or it has a log's name, so it must be a log. Others in a folder may be anything."""
    in_home: bool = False
    """It lies in a tool's home, among settings, notes and saved tool results. Only the tool's own logs count there."""
    size: int = 0


def usual_homes() -> list[Path]:
    """The folders where DSH, Claude Code and Codex keep their logs."""
    claude, codex = (
        Path(os.environ.get(variable) or default).expanduser()
        for variable, default in (("CLAUDE_CONFIG_DIR", "~/.claude"), ("CODEX_HOME", "~/.codex"))
    )
    return [find_home() / "sessions", claude / "projects", codex / "sessions", codex / "archived_sessions"]


def ending_of(name: str) -> str:
    """The ending that tells a file's format. It looks past packing and rotation: `a.log.2.gz` has `.log`."""
    stem, ending = os.path.splitext(name.lower())
    return ending_of(stem) if ending in PACKED_ENDINGS or ending[1:].isdecimal() else ending


def find_jobs(paths: Sequence[str], skipped: Skips, on_error: Callable[[OSError], None]) -> list[Job]:
    """Each file once. What is left out is added to `skipped`."""
    homes = {folder.parent.resolve() for folder in usual_homes()}
    jobs: dict[str, Job] = {}
    for path in (match for pattern in paths for match in _expand(pattern)):
        is_folder = path != "-" and os.path.isdir(path)
        for job in _walk(path, homes, skipped, on_error) if is_folder else [_job(path, named=True)]:
            jobs.setdefault(job.file if job.file == "-" else os.path.realpath(job.file), job)
    return list(jobs.values())


def _expand(path: str) -> list[str]:
    """Windows's shells pass `*.jsonl` on as it is. A pattern that matches nothing is left to fail as a missing file."""
    if path == "-" or os.path.lexists(path):
        return [path]
    return sorted(glob.glob(os.path.expanduser(path), recursive=True)) or [path]


def _job(file: str, *, named: bool, in_home: bool = False) -> Job:
    return Job(file=file, named=named, in_home=in_home, size=os.path.getsize(file) if os.path.isfile(file) else 0)


def _walk(top: str, homes: set[Path], skipped: Skips, on_error: Callable[[OSError], None]) -> Iterator[Job]:
    root = Path(top).resolve()
    for folder, subfolders, files in os.walk(top, onerror=on_error):
        in_home = _is_in_home(Path(folder).resolve(), root, homes)
        for name in sorted(subfolders):
            if name in _UNSEARCHED_FOLDERS:
                skipped[Skip("folder", f"named {name}", routine=in_home)] += 1
            elif os.path.islink(os.path.join(folder, name)):  # following it could go round in a circle
                skipped[Skip("link", "to a folder", routine=in_home)] += 1
        subfolders[:] = sorted(set(subfolders).difference(_UNSEARCHED_FOLDERS))
        replaced = _replaced_logs(files)
        for name in sorted(set(files) - {"session.lock"}):
            file, ending = os.path.join(folder, name), ending_of(name)
            is_log = ending in LINES_ENDINGS
            if name in replaced:
                skipped[REPLACED_LOG] += 1
            elif in_home and not is_log:
                skipped[TOOL_FILE] += 1
            elif not os.path.isfile(file):  # reading a pipe could wait for ever
                skipped[Skip("special file", "or broken link")] += 1
            elif ending in READ_ENDINGS or (not ending and name.lower().endswith(PACKED_ENDINGS)):
                yield _job(file, named=is_log and name.startswith(("session.", "rollout-")), in_home=in_home)
            else:
                skipped[Skip("file", f"ending in {ending}" if ending else "with no ending")] += 1


def _is_in_home(folder: Path, root: Path, homes: set[Path]) -> bool:
    """Whether `folder`, met in a search of `root`, belongs to a tool.

    People keep work of their own inside a home too, as in `.claude/worktrees`. Naming such a folder reads all of it.
    """
    return any(
        (home in homes or home.name in _HOME_NAMES or _is_dsh_home(home))
        and (home.is_relative_to(root) or folder.relative_to(home).parts[0] in _LOG_FOLDERS)
        for home in (folder, *folder.parents)
    )


@lru_cache
def _is_dsh_home(folder: Path) -> bool:
    """Programs that use DSH's SDK each keep a home of their own, under any name."""
    return os.path.isdir(folder / "sessions") and any(folder.glob("profiles/*/cordis.patch.yml"))


def _replaced_logs(files: list[str]) -> list[str]:
    """DSH keeps the older file when it moves a session to a new version of its format."""
    if "session.lock" not in files:
        return []
    logs = sorted(name for name in files if name.startswith("session.") and ending_of(name) in LINES_ENDINGS)
    return sorted(logs, key=_version)[:-1]


def _version(name: str) -> int:
    part = name.split(".")[1].removeprefix("v")
    return int(part) if part.isdecimal() else 0
