"""The guard as a patch file, for the DSH SDK."""

import atexit
import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Unpack

from ...keywords import SettingsKeywords
from ...settings import DEFAULTS, Settings
from . import BUNDLE_DIR, ROW_ID, own_command


def dsh_patch(*, settings: Settings = DEFAULTS, **keywords: Unpack[SettingsKeywords]) -> str:
    """The path of a patch that adds the guard: `DeepSeekHarness(patches=(dsh_patch(),))`.

    Keywords are fields of `Settings`, and are laid over `settings`. The file is removed when this process exits.
    """
    chosen = settings.changed(keywords)
    config = {field.name: getattr(chosen, field.name) for field in dataclasses.fields(Settings)}
    row = {"id": ROW_ID, "name": (BUNDLE_DIR / "index.js").as_uri(), "config": config | {"command": own_command()}}
    with tempfile.NamedTemporaryFile("w", prefix="loop-guard-", suffix=".json", delete=False, encoding="utf-8") as file:
        json.dump([{"insert": [row]}], file, ensure_ascii=False)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return file.name
