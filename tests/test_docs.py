"""The docs stay true to the code."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

from output_loop_guard.hosts.proxy.settings import ProxySettings

ROOT = Path(__file__).parents[1]


def settings_row(field):
    default = "unset" if field.default is None else f"`{str(field.default).lower()}`"
    return f"| `{field.name}` | {default} | {field.metadata['help']} | {field.metadata['kind'].expected} |"


@pytest.mark.parametrize("field", dataclasses.fields(ProxySettings), ids=lambda field: field.name)
def test_the_reference_has_each_setting_as_declared(field):
    assert settings_row(field) in (ROOT / "docs/settings.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_core_loads_no_http_library():
    code = "import sys; from output_loop_guard import *; print({'httpx2', 'aiohttp', 'http'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
