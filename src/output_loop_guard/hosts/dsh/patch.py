"""The guard as a patch file, for the DSH SDK."""

import atexit
import json
import tempfile
from pathlib import Path
from typing import Any

from ...settings import Settings
from . import BUNDLE_DIR, ROW_ID, own_command


def dsh_patch(**settings: Any) -> str:
    """The path of a patch that adds the guard: `DeepSeekHarness(patches=(dsh_patch(),))`.

    Keywords are fields of `Settings`. The file is removed when this process exits.
    """
    config = Settings.checked(settings) | {"command": own_command()}
    row = {"id": ROW_ID, "name": (BUNDLE_DIR / "index.js").as_uri(), "config": config}
    with tempfile.NamedTemporaryFile("w", prefix="loop-guard-", suffix=".json", delete=False, encoding="utf-8") as file:
        json.dump([{"insert": [row]}], file, ensure_ascii=False)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
