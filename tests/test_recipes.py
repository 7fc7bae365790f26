"""Each recipe in docs/library.md runs as written, and recovers from a loop."""

import re
from pathlib import Path

import pytest
from scripts import ANSWER, LOOPS

from output_loop_guard.testing import ScriptedModel

PAGE = (Path(__file__).parents[1] / "docs/library.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"### (.+)\n\n(?:.+\n\n?)*?```python\n((?:.*\n)*?)```", PAGE.split("\n## ")[1]))


def test_every_client_has_a_recipe():
    assert {"OpenAI", "Anthropic", "Pydantic AI", "LangChain", "Ollama", "Gemini"} <= RECIPES.keys()


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, monkeypatch, capsys):
    with ScriptedModel([LOOPS["reasoning"], ANSWER]) as model:
        for name_of_url in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"):
            monkeypatch.setenv(name_of_url, model.url)
        monkeypatch.setenv("OPENAI_BASE_URL", model.url + "/v1")
        for vendor in ("OPENAI", "ANTHROPIC", "GEMINI"):
            monkeypatch.setenv(f"{vendor}_API_KEY", "scripted")
        exec(RECIPES[name], {})
    assert "All done." in capsys.readouterr().out
    assert len(model.requests) == 2
