"""Checks that a DSH profile is really guarded, the way DSH would find out."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import GuardError
from . import BUNDLE_DIR, ROW_ID
from .child import PROTOCOL, row_settings
from .profile import Expression, Profile, parse_rows
from .runtime import compose, find_dsh

_TEST_LOOP = "Let me check the file again.\nOK, writing it now.\n"


class Check(NamedTuple):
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
    if dsh is None:
        yield Check("there is no dsh to ask", "put dsh on PATH, or install this package with its dsh extra")
        return
    try:
        composed = compose(dsh, profile.home, profile.name)
    except GuardError as error:
        yield Check(str(error), "repair that file; a patch file with no rows must hold `[]`")
        return
    row = next((row for row in parse_rows(composed.stdout) if row.get("id") == ROW_ID), None)
    if row is None:
        yield Check("the row is not composed", reinstall)
        return
    if any(ROW_ID in line and "mismatch" in line for line in composed.stderr.splitlines()):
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
    yield Check("the row is composed" + " (dry run: loops are recorded, not cut)" * settings.dry_run)
    if profile.holder() == "copy" and not all(
        (copy := profile.bundle_dir / path.name).exists() and copy.read_bytes() == path.read_bytes()
        for path in BUNDLE_DIR.iterdir()
    ):
        yield Check("the installed plugin is damaged, or from another version", reinstall)
        return
    yield from _try_child(_command(profile, config), config, reinstall)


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
            {"op": "feed", "stream": 1, "open": {"session": "doctor", "messages": []}, "chunks": [chunk]},
        ]
        try:
            result = subprocess.run(
                [*command, "dsh", "child"],
                input="".join(json.dumps(request, default=str) + "\n" for request in requests).encode(),
                cwd=Path.home(),
                capture_output=True,
                timeout=10,
            )
            answered = result.stdout.startswith(b'{"limits"')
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
