"""Each recipe in docs/library.md runs as written, and recovers from a loop."""

import re
from pathlib import Path

import pytest
from scripts import ANSWER, LOOPS

from output_loop_guard.testing import ScriptedModel

PAGE = (Path(__file__).parents[1] / "docs/library.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"### (.+)\n\n(?:.+\n\n?)*?```python\n((?:.*\n)*?)```", PAGE.split("\n## ")[1]))


def test_every_client_has_a_recipe():
    assert {"OpenAI", "Anthropic", "Pydantic AI", "LangChain"} <= RECIPES.keys()


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, monkeypatch, capsys):
    with ScriptedModel([LOOPS["reasoning"], ANSWER]) as model:
        for vendor, suffix in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{vendor}_BASE_URL", model.url + suffix)
            monkeypatch.setenv(f"{vendor}_API_KEY", "scripted")
        exec(RECIPES[name], {})
    assert "All done." in capsys.readouterr().out
    assert len(model.requests) == 2
