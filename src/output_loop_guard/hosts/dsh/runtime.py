"""Finds DSH's home and its command, and runs it offline."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from ...errors import GuardError

SHIPPED_PROFILES = ("web", "headless", "sdk", "sdk-minimal", "acp")
"""DSH creates each of these on first use."""
NETWORK_ROWS = (
    "session-telemetry-otel",
    "otel",
    "session-log-deepseek",
    "plugin-package-inventory-deepseek",
    "deepseek-account",
    "llm-deepseek-account",
    "web-search-deepseek",
    "web-deepseek-api",
    "web-fetch-http",
    "tool-web",
)
"""With these off, DSH connects to its model's address alone."""


def find_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


def find_dsh() -> list[str] | None:
    """`dsh` on PATH, else the runtime that the SDK brings."""
    if found := shutil.which("dsh"):
        return [found]
    try:
        from deepseek_harness_runtime import resolve_bundled_launch_args

        return list(resolve_bundled_launch_args())
    except (ImportError, FileNotFoundError):
        return None


def compose(dsh: list[str], home: Path, profile: str) -> subprocess.CompletedProcess[str]:
    """Have DSH print a profile's rows. This boots nothing, and creates a shipped profile that is missing."""
    try:
        result = subprocess.run(
            [*dsh, "--profile", profile, "--dump-config"],
            env=os.environ | {"DSH_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=60,
        )
    except subprocess.TimeoutExpired as error:
        raise GuardError(f"DSH took over a minute to read the profile {profile}") from error
    if result.returncode:
        raise GuardError(f"DSH cannot read the profile {profile}: {result.stderr.strip()[-1000:]}")
    return result


def offline_patch(folder: Path) -> str:
    path = folder / "offline.json"
    path.write_text(json.dumps([{"id": row, "disabled": True} for row in NETWORK_ROWS]))
    return str(path)


def offline_environment(home: Path, model_url: str) -> dict[str, str]:
    return {
        "DSH_HOME": str(home),
        "DSH_TELEMETRY_DISABLED": "1",
        "DEEPSEEK_BASE_URL": model_url,
        "DEEPSEEK_API_KEY": "scripted",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
