"""Writes `keywords.py` from the fields of `Settings`. Run it after you change a setting."""

import dataclasses
from pathlib import Path

from output_loop_guard import settings

HEAD = '''"""The settings as typed keywords, for editors and type checkers.

`tools/write_keywords.py` writes this file from `Settings`. Do not edit it.
"""

from typing import Literal, TypedDict


class SettingsKeywords(TypedDict, total=False):
'''


def source() -> str:
    lines = []
    for field in dataclasses.fields(settings.Settings):
        hint = field.type.__name__ if isinstance(field.type, type) else str(field.type)
        hint = hint.removeprefix("typing.").replace("'", '"')
        lines.append(f"    {field.name}: {hint}\n")
    return HEAD + "".join(lines)


if __name__ == "__main__":
    Path(settings.__file__).with_name("keywords.py").write_text(source(), encoding="utf-8")
