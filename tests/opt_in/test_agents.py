"""Third-party agents under `loop-guard run`, against the scripted model. docs/run.md says how to run these."""

import json
import os
import re
import socket
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from samples import BLOCK, OPENING
from scripts import ANSWER, LOOPS

from output_loop_guard.testing import Reply, ScriptedModel, Text

FOLDER = os.environ.get("LOOP_GUARD_TEST_AGENTS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="set LOOP_GUARD_TEST_AGENTS to the folder with the agents")

PROMPT = "Fix the import."
KEY = "scripted-key"
ADDRESS = r"127\.0\.0\.1:\d+"
QUIET = {
    "DISABLE_TELEMETRY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


@dataclass(frozen=True)
class Setup:
    """How a user has set an agent up. `@URL` stands for the model's address, and files lie in the home folder."""

    command: list[str]
    variables: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    has_tools: bool = True


def opencode(provider, **settings):
    options = {"options": {"baseURL": "@URL/v1", "apiKey": KEY}, "models": {"local": {}}, **settings}
    config = {"$schema": "", "model": f"{provider}/local", "provider": {provider: options}}
    return Setup(["opencode", "run", PROMPT], files={"project/opencode.jsonc": "// Mine.\n" + json.dumps(config)})


def aider(model, **files):
    quiet = ["--no-git", "--no-pretty", "--no-check-update", "--no-analytics", "--no-show-model-warnings"]
    command = ["aider", *quiet, "--no-show-release-notes", "--model", model, "--message", PROMPT, "code.py"]
    return Setup(command, files=files, has_tools=False)


CODEX = ["codex", "exec", "--skip-git-repo-check", "--model", "local", PROMPT]
CODEX_PROVIDER = (
    'model_provider = "mine"\n[model_providers.mine]\nname = "mine"\nenv_key = "MY_KEY"\nbase_url = "@URL/v1"'
)
CLAUDE = {"ANTHROPIC_BASE_URL": "@URL", "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_MODEL": "local"}
GEMINI = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
QWEN = {"security": {"auth": {"selectedType": "openai", "baseUrl": "@URL/v1", "apiKey": KEY}}}
SETUPS = {
    "codex": Setup(CODEX, {"MY_KEY": KEY}, {".codex/config.toml": CODEX_PROVIDER}),
    "codex-openai": Setup(CODEX, {"CODEX_API_KEY": KEY}, {".codex/config.toml": 'openai_base_url = "@URL/v1"'}),
    "claude": Setup(["claude", "-p", PROMPT], CLAUDE),
    "claude-settings": Setup(["claude", "-p", PROMPT], files={".claude/settings.json": json.dumps({"env": CLAUDE})}),
    "opencode-chat": opencode("mine", npm="@ai-sdk/openai-compatible"),
    "opencode-responses": opencode("openai"),
    "aider": aider("openai/local", **{"project/.env": f"OPENAI_API_BASE=@URL/v1\nOPENAI_API_KEY={KEY}"}),
    "aider-ollama": aider("ollama_chat/local", **{".aider.conf.yml": "set-env: []", ".env": "OLLAMA_API_BASE=@URL"}),
    "qwen": Setup(["qwen", "-m", "local", "-p", PROMPT], files={".qwen/settings.json": json.dumps(QWEN)}),
    "gemini": Setup(
        ["gemini", "-m", "gemini-local", "-p", PROMPT],
        {"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        {".gemini/settings.json": json.dumps(GEMINI), ".env": f"GOOGLE_GEMINI_BASE_URL=@URL\nGEMINI_API_KEY={KEY}"},
    ),
}
CODE = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"


def launch(setup, home, urls, launcher=(sys.executable, "-m", "output_loop_guard", "run", "--")):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this in a network namespace with only loopback"

    def filled(text):
        return re.sub("@URL|@OTHER", lambda match: urls[match[0]], text)

    files = {home / name: filled(text) for name, text in {**setup.files, "project/code.py": CODE}.items()}
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    env = {name: os.environ[name] for name in ("PYTHONPATH", "LOOP_GUARD_JOURNAL") if name in os.environ}
    env |= {"PATH": f"{Path(FOLDER).resolve()}{os.pathsep}{os.environ['PATH']}", "HOME": str(home), **QUIET}
    done = subprocess.run(
        [*launcher, *map(filled, setup.command)],
        env=env | {name: filled(value) for name, value in setup.variables.items()},
        cwd=home / "project",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=170,
    )
    print(done.returncode, done.stdout[-900:], done.stderr[-900:], sep="\n")
    # Some agents add to their own settings, but the proxy's address must never end up there.
    for path, text in files.items():
        assert re.findall(ADDRESS, path.read_text()) == re.findall(ADDRESS, text)
    return done


def run(setup, replies, home):
    """The agent's result, and the model's requests for the task itself."""
    steps = []

    def script(request):
        body = request.body or {}
        tools = body.get("tools")
        if not request.api or (setup.has_tools and (not tools or (steps and tools != steps[0].body["tools"]))):
            return Reply(Text("{}"))  # This is a side call, for a title or for memory.
        steps.append(request)
        return replies[min(len(steps), len(replies)) - 1]

    with ScriptedModel(script) as model:
        done = launch(setup, home, {"@URL": model.url})
    assert (home / "project/code.py").read_text() == CODE
    return done, steps


def cases():
    return [
        (name, channel) for name, setup in SETUPS.items() for channel in LOOPS if setup.has_tools or channel != "tool"
    ]


@pytest.mark.parametrize(("name", "channel"), cases())
def test_a_recovery_is_one_ordinary_reply(name, channel, tmp_path):
    done, steps = run(SETUPS[name], [LOOPS[channel], ANSWER], tmp_path)
    assert (done.returncode, len(steps)) == (0, 2)
    assert "All done." in done.stdout
    assert OPENING.split(".")[0] in steps[1].raw_body.decode()
    assert name == "aider-ollama" or all(KEY in str(step.headers) for step in steps)
    saved = "0 tokens saved" if (name, channel) == ("gemini", "tool") else "up to about"  # Gemini sends a call whole
    assert f"guarded, 1 loop cut, {saved}" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(("name", "channel"), cases())
def test_a_spent_budget_is_reported_and_not_retried(name, channel, tmp_path):
    done, steps = run(SETUPS[name], [LOOPS[channel]], tmp_path)
    assert "Output loop" in done.stdout + done.stderr
    assert len(steps) == 3
    assert done.returncode != 0 or name.startswith("aider")  # aider's status is 0 after any error from a model.
    assert "3 loops cut" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("name", ["aider", "aider-ollama"])
def test_aider_applies_no_half_edit_after_a_spent_budget(name, tmp_path):
    """`run` checks that the file is unchanged."""
    half = Reply(Text("code.py\n```\ndef one():\n    return 11\n", loop=BLOCK))
    done, steps = run(SETUPS[name], [half], tmp_path)
    assert len(steps) == 3
    assert "Applied edit" not in done.stdout


def rival(name, *arguments, files=(), **variables):
    """A setup in which a second place names another model, `@OTHER`."""
    setup = SETUPS[name]
    command = [*setup.command, *arguments]
    return replace(setup, command=command, variables=setup.variables | variables, files=setup.files | dict(files))


OTHER_OPENCODE = json.dumps({"provider": {"mine": {"options": {"baseURL": "@OTHER/v1"}}}})
OTHER_CLAUDE = json.dumps({"env": {"ANTHROPIC_BASE_URL": "@OTHER"}})
RIVALS = {
    "codex-profile": rival(
        "codex", "-p", "work", files={".codex/work.config.toml": CODEX_PROVIDER.replace("@URL", "@OTHER")}
    ),
    "codex-table": rival("codex", "-c", 'model_providers.mine={name="mine",base_url="@OTHER/v1"}'),
    "codex-variable": rival("codex-openai", OPENAI_BASE_URL="@OTHER/v1"),
    "claude-project": rival("claude-settings", files={"project/.claude/settings.json": OTHER_CLAUDE}),
    "claude-option": rival("claude-settings", "--settings", OTHER_CLAUDE),
    "claude-variable": rival("claude-settings", ANTHROPIC_BASE_URL="@OTHER"),
    "opencode-json": rival("opencode-chat", files={"project/opencode.json": OTHER_OPENCODE}),
    "opencode-parent": rival("opencode-chat", files={"opencode.json": OTHER_OPENCODE}),
    "opencode-home": rival("opencode-chat", files={".opencode/opencode.json": OTHER_OPENCODE}),
    "opencode-custom": rival("opencode-chat", files={"my.json": OTHER_OPENCODE}, OPENCODE_CONFIG="../my.json"),
    "aider-variable": rival("aider", OPENAI_API_BASE="@OTHER/v1"),
    "aider-base-url": rival("aider", "--openai-api-base", "@URL/v1", OPENAI_BASE_URL="@OTHER/v1"),
    "aider-file": rival("aider", files={".aider.conf.yml": "openai-api-base: @OTHER/v1"}),
    "aider-set-env": rival("aider", "--set-env", "OPENAI_API_BASE=@OTHER/v1"),
    "qwen-dotenv": rival("qwen", files={".env": "OPENAI_BASE_URL=@OTHER/v1"}),
    "gemini-project": rival("gemini", files={"project/.env": f"GOOGLE_GEMINI_BASE_URL=@OTHER\nGEMINI_API_KEY={KEY}"}),
}


@pytest.mark.parametrize("name", RIVALS)
def test_of_two_upstreams_the_same_one_is_used_with_and_without_the_launcher(name, tmp_path):
    def reached(home, **keywords):
        with ScriptedModel(lambda _: ANSWER) as one, ScriptedModel(lambda _: ANSWER) as other:
            done = launch(RIVALS[name], tmp_path / home, {"@URL": one.url, "@OTHER": other.url}, **keywords)
        return [any(request.api for request in model.requests) for model in (one, other)], done.stderr

    (alone, _), (guarded, said) = reached("alone", launcher=()), reached("guarded")
    assert (guarded, sum(alone)) == (alone, 1)
    assert "guarded, 0 loops cut" in said
