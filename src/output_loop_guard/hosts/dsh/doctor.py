"""Checks that a DSH profile is really guarded, the way DSH would find out."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import GuardError
from . import BUNDLE_DIR, BUNDLE_NAME, ROW_ID
from .child import PROTOCOL, row_settings
from .profile import Expression, Profile, own_rows, parse_rows
from .runtime import compose, find_dsh

_TEST_LOOP = "Let me check the file again.\nOK, writing it now.\n"


@dataclass(frozen=True, slots=True)
class Check:
    what: str
    remedy: str | None = None
    """Set if the check failed."""


def examine(profile: Profile) -> Iterator[Check]:
    """Yield checks until one fails."""
    reinstall = f"run `loop-guard dsh install --profile {profile.name}`"
    if not profile.manifest_path.exists():
        yield Check("the profile does not exist", reinstall)
        return
    if conflict := profile.conflict():
        yield Check("another guard is installed", conflict)
        return
    dsh = find_dsh()
    try:
        composed = compose(dsh, profile.home, profile.name) if dsh else None
        row = _composed_row(composed.stdout) if composed else _row_from_files(profile)
    except GuardError as error:
        yield Check(str(error), "repair that file; a patch file with no rows must hold `[]`")
        return
    if row is None:
        yield Check("the row is not composed", reinstall)
        return
    if composed and any(ROW_ID in line and "mismatch" in line for line in composed.stderr.splitlines()):
        yield Check("DSH skips your override row", "remove its `name`, or set it to dsh-output-loop-guard")
        return
    config = row.get("config") or {}
    if isinstance(config, dict):
        config = {key: value for key, value in config.items() if not isinstance(value, Expression)}
    try:
        settings = row_settings(config)
    except GuardError as error:
        yield Check(f"the row's config is refused: {error}", "correct it in your cordis.patch.yml")
        return
    if row.get("disabled") is True or not settings.enabled:
        yield Check("the row is switched off", "remove `disabled: true` or `enabled: false` from your cordis.patch.yml")
        return
    found = "the row is composed" if dsh else "the row is in the profile's files; there is no dsh on PATH to confirm it"
    yield Check(found + " (dry run: loops are recorded, not cut)" * settings.dry_run)
    if profile.holder() == "copy" and not all(
        (copy := profile.bundle_dir / path.name).exists() and copy.read_bytes() == path.read_bytes()
        for path in BUNDLE_DIR.iterdir()
    ):
        yield Check("the installed plugin is damaged, or from another version", reinstall)
        return
    yield from _try_child(_command(profile, config), config, reinstall)


def _composed_row(dump: str) -> dict[str, Any] | None:
    return next((row for row in parse_rows(dump) if row.get("id") == ROW_ID), None)


def _row_from_files(profile: Profile) -> dict[str, Any] | None:
    """The row as DSH should compose it. Desktop, for one, puts no `dsh` on PATH that could be asked."""
    if BUNDLE_NAME not in profile.manifest()["dsh"]["profile"]["bundles"] or profile.holder() == "nothing":
        return None
    row: dict[str, Any] = {}
    for path in profile.patch_paths():
        for override in own_rows(path):
            row |= override if override.get("name", BUNDLE_NAME) == BUNDLE_NAME else {}
    return row


def _command(profile: Profile, config: dict[str, Any]) -> list[str]:
    """As `findCommand` in the shim chooses it."""
    if given := config.get("command") or os.environ.get("LOOP_GUARD_COMMAND"):
        return [given] if isinstance(given, str) else given
    try:
        return list(json.loads((profile.bundle_dir / "command.json").read_bytes()))
    except (OSError, ValueError):
        return ["loop-guard"]


def _try_child(command: list[str], config: dict[str, Any], reinstall: str) -> Iterator[Check]:
    chunk = {"type": "reasoning-delta", "index": 0, "text": _TEST_LOOP * 2000}
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder, "trips.jsonl")
        requests = [
            {"op": "hello", "protocol": PROTOCOL, "config": config | {"journal": str(journal)}},
            {"op": "open", "call": 1, "session": "doctor", "request": {}, "turn": "", "messages": []},
            {"op": "feed", "call": 1, "chunks": [chunk]},
        ]
        try:
            result = subprocess.run(
                [*command, "dsh", "child"],
                input="".join(json.dumps(request, default=str) + "\n" for request in requests).encode(),
                cwd=Path.home(),
                capture_output=True,
                timeout=10,
            )
            answered = result.stdout.startswith(b'{"ready"')
            problem = "" if answered else (result.stdout + result.stderr).decode(errors="replace")[-300:] or "no output"
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
        if problem:
            remedy = f"{reinstall}, or put loop-guard on DSH's PATH, or set the row's `command` to its full path"
            yield Check(f"the child ({command[0]}) does not answer: {problem.strip()}", remedy)
            return
        yield Check("the child answers")
        if journal.exists():
            yield Check("a test loop trips")
        else:
            yield Check(
                "a test loop of 2,000 copies does not trip", "lower or remove the thresholds in the row's config"
            )
