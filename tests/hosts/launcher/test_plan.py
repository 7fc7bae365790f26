"""Where each agent's requests would go. These tests only read plans, and send nothing anywhere."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from output_loop_guard.errors import SettingsError
from output_loop_guard.hosts.launcher.agents import recognise
from output_loop_guard.hosts.launcher.command import Command, Place
from output_loop_guard.hosts.launcher.endpoint import Agent, Endpoint
from output_loop_guard.hosts.launcher.plan import make_plan, plan_for
from output_loop_guard.hosts.proxy.settings import parse_upstreams

A, B, PROXY = "https://a.test/v1", "https://b.test/v1", "http://127.0.0.1:9"
OPENAI_KEY, ANTHROPIC_KEY, OTHER_KEY = "sk-proj-" + "x" * 30, "sk-ant-" + "x" * 30, "sk-" + "0" * 32
OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a command in ~/project, which is a Git repository. Paths in `files` start from the home folder."""
    (tmp_path / "project/.git").mkdir(parents=True)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def make(line, files=None, upstreams=(), save=str.encode, **variables):
        for name, content in (files or {}).items():
            text = content if isinstance(content, str) else json.dumps(content, indent=1)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(save(text.replace("~", str(tmp_path))))
        words = line.split() if isinstance(line, str) else line
        agent, command = recognise(words, {"HOME": str(tmp_path), **variables}, tmp_path / "project")
        return make_plan(command, list(agent.endpoints(command)), parse_upstreams(upstreams))

    return make


def upstreams(plan):
    return {redirect.endpoint.name: redirect.upstream for redirect in plan.redirects.values()}


def codex(url, name="mine"):
    return f'model_provider = "{name}"\n\n[model_providers."{name}"]\nbase_url = "{url}"\n'


def claude(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


def opencode(url, name="mine"):
    return {"provider": {name: {"options": {"baseURL": url}}}}


def auth(method, **more):
    return {"security": {"auth": {"selectedType": method, **more}}}


def case(line, files=None, **variables):
    return {"line": line, "files": files, **variables}


CODEX, CLAUDE, OPENCODE = ".codex/config.toml", ".claude/settings.json", ".config/opencode/opencode.json"
QWEN, GEMINI, AIDER = ".qwen/settings.json", ".gemini/settings.json", ".aider.conf.yml"
LOGINS, CATALOGUE = ".local/share/opencode/auth.json", ".cache/opencode/models.json"
CLAUDE_TRUSTS = {".claude.json": {"projects": {"~/project": {"hasTrustDialogAccepted": True}}}}
GEMINI_KEY = {GEMINI: auth("gemini-api-key")}

FOUND = [
    (case("codex", {CODEX: codex(A)}, OPENAI_BASE_URL=B), "mine", A),
    (case("npx -y @openai/codex@latest", {CODEX: codex(A)}), "mine", A),
    (case("codex exec -p work", {CODEX: codex(B), ".codex/work.config.toml": codex(A)}), "mine", A),
    (case(f'codex --config=model_providers.mine.base_url="{A}"', {CODEX: codex(B)}), "mine", A),
    (case(f'codex -c model_providers.new={{base_url="{A}"}}'), "new", A),
    (case(f"codex -- -c model_providers.mine.base_url={B}", {CODEX: codex(A)}), "mine", A),
    (case("codex", {CODEX: codex(B), "other/config.toml": codex(A)}, CODEX_HOME="../other"), "mine", A),
    (case("codex", {".codex/auth.json": {"OPENAI_API_KEY": OPENAI_KEY}}), "openai", OPENAI),
    (case("codex exec --ignore-user-config", {CODEX: codex(B)}, CODEX_API_KEY=OPENAI_KEY), "openai", OPENAI),
    (case("codex --oss --local-provider lmstudio"), "lmstudio", "http://127.0.0.1:1234/v1"),
    (case("claude", ANTHROPIC_API_KEY=ANTHROPIC_KEY), "anthropic", ANTHROPIC),
    (case("claude", {CLAUDE: claude(A)}, ANTHROPIC_BASE_URL=B), "anthropic", A),
    (case("claude -p hi", {CLAUDE: claude(B), f"project/{CLAUDE}": claude(A)}), "anthropic", A),
    (case("claude", {CLAUDE: claude(B), f"project/{CLAUDE}": claude(A), **CLAUDE_TRUSTS}), "anthropic", A),
    (case("claude --setting-sources project", {CLAUDE: claude(B)}, ANTHROPIC_BASE_URL=A), "anthropic", A),
    (case("claude --settings {}", {"project/.env": f"ANTHROPIC_BASE_URL={B}"}, ANTHROPIC_BASE_URL=A), "anthropic", A),
    (case("opencode", {OPENCODE: opencode(B), "project/opencode.json": opencode(A)}), "mine", A),
    (case("opencode", {OPENCODE: opencode(A), "opencode.json": opencode(B)}), "mine", A),
    (case("opencode ../other", {"other/opencode.json": opencode(A), "project/opencode.json": opencode(B)}), "mine", A),
    (case("opencode run fix the web server", {OPENCODE: opencode("{env:URL}")}, URL=A), "mine", A),
    (case("opencode", {OPENCODE: opencode(B)}, OPENCODE_CONFIG_CONTENT=json.dumps(opencode(A))), "mine", A),
    (case("opencode", {OPENCODE: opencode(A, "openai")}, OPENAI_BASE_URL=B), "openai", A),
    (case("opencode", OPENAI_BASE_URL=A, OPENAI_API_KEY=OTHER_KEY), "openai", A),
    (case("opencode", {LOGINS: {"anthropic": {"type": "api", "key": ANTHROPIC_KEY}}}), "anthropic", ANTHROPIC),
    (case("opencode", {CATALOGUE: {"x": {"api": A, "env": ["X"]}, "y": {"api": B, "env": ["Y"]}}}, X="key"), "x", A),
    (case("qwen", {".env": f"OPENAI_BASE_URL={B}", "project/.env": f"export OPENAI_BASE_URL='{A}'"}), "openai", A),
    (case("qwen", {"project/.env": f"OPENAI_BASE_URL={B}"}, OPENAI_BASE_URL=A), "openai", A),
    (case(f"qwen --openai-base-url {A}", OPENAI_BASE_URL=B), "openai", A),
    (case("qwen", {QWEN: auth("anthropic", baseUrl="${URL}")}, URL=A, OPENAI_BASE_URL=B), "anthropic", A),
    (case("gemini", GEMINI_KEY), "gemini", "https://generativelanguage.googleapis.com"),
    (case("gemini", {**GEMINI_KEY, ".env": f"GOOGLE_GEMINI_BASE_URL={B}"}, GOOGLE_GEMINI_BASE_URL=A), "gemini", A),
    (case("aider", {"project/.env": f"OPENAI_API_BASE={A}"}, OPENAI_API_BASE=B), "openai", A),
    (case(f"aider --openai-api-base {B}", OPENAI_BASE_URL=A), "openai", A),
    (case("python3 -m aider", {AIDER: f"openai-api-base: {A}"}, OPENAI_API_BASE=B), "openai", A),
    (case(f"aider --set-env OLLAMA_API_BASE={A}", {".env": f"OLLAMA_API_BASE={B}"}), "ollama", A),
    (case("aider --api-key deepseek=key"), "deepseek", "https://api.deepseek.com/beta"),
]  # fmt: skip
SAVED = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(("setup", "name", "url"), FOUND, ids=[setup["line"] for setup, *_ in FOUND])
def test_the_upstream_is_the_one_that_the_agent_would_use(plan, setup, name, url, saved):
    assert upstreams(plan(**setup, save=SAVED[saved])) == {name: url}


@pytest.mark.parametrize(("setup", "name", "url"), FOUND, ids=[setup["line"] for setup, *_ in FOUND])
def test_the_redirected_agent_would_use_the_proxy(plan, setup, name, url):
    command = plan(**setup).pointed_at(PROXY)
    again = plan([*command.program, *command.arguments], **command.variables)
    assert upstreams(again)[name].startswith(PROXY + "/")


MODEL_PROVIDERS = {"modelProviders": {"openai": [{"id": "m", "baseUrl": B}]}, **auth("openai")}
LEFT = [
    (case("codex", OPENAI_API_KEY=OPENAI_KEY), "subscription"),
    (case("codex", {".codex/auth.json": {"tokens": {"a": 1}, "OPENAI_API_KEY": OPENAI_KEY}}), "ChatGPT login"),
    (case("codex", {CODEX: codex(A), f"project/{CODEX}": codex(B)}), "may or may not use"),
    (case("codex", {CODEX: codex(A, "my.own")}), "cannot be overridden"),
    (case("codex", {CODEX: codex(A, "amazon-bedrock")}), "Bedrock"),
    (case("codex", {CODEX: codex("https://bedrock-mantle.us-east-1.api.aws/v1")}), "AWS"),
    (case("codex", {CODEX: codex("https://me:secret@a.test")}), "not a plain"),
    (case("codex", {CODEX: codex(A + "?key=secret")}), "not a plain"),
    (case("codex", {CODEX: "secret = "}, CODEX_API_KEY=OPENAI_KEY), "config.toml is not valid TOML"),
    (case("codex --remote ws://a.test", {CODEX: codex(A)}), "another process"),
    (case("claude"), "subscription"),
    (case("claude", ANTHROPIC_API_KEY=OTHER_KEY), "not one for api.anthropic.com"),
    (case("claude", {f"project/{CLAUDE}": claude(B)}, ANTHROPIC_API_KEY=ANTHROPIC_KEY), "may or may not use"),
    (case("claude", {CLAUDE: {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}}, ANTHROPIC_BASE_URL=A), "Bedrock"),
    (case("claude", {CLAUDE: {"env": {"HTTPS_PROXY": B}}}, ANTHROPIC_BASE_URL=A), "proxy or TLS settings"),
    (case("claude", {CLAUDE: "// Claude Code ignores this file.\n{}"}, ANTHROPIC_BASE_URL=A), "not valid JSON"),
    (case("claude --settings mine.json", {"project/mine.json": claude(B)}), "cannot be overridden"),
    (case("claude", {".config/anthropic/configs/a.json": {"base_url": A}}, ANTHROPIC_API_KEY=ANTHROPIC_KEY), "may or"),
    (case("claude --bg", ANTHROPIC_BASE_URL=A), "another process"),
    (case("opencode", {LOGINS: {"openai": {"type": "oauth"}}}, OPENAI_API_KEY=OPENAI_KEY), "subscription"),
    (case("opencode", {OPENCODE: opencode("{file:url.txt}")}), "not a plain"),
    (case("opencode", {OPENCODE: opencode(A, "google-vertex")}), "Vertex"),
    (case("opencode", {OPENCODE: "{secret"}, OPENAI_API_KEY=OPENAI_KEY), "opencode.json is not valid JSON"),
    (case("opencode serve", {OPENCODE: opencode(A)}), "other projects"),
    (case("opencode", {OPENCODE: {"provider": {"x": {"api": A, "models": {"m": {"provider": {"api": B}}}}}}}), "may"),
    (case("qwen", {QWEN: auth("qwen-oauth")}, OPENAI_BASE_URL=A), "sign-in"),
    (case("qwen -m m", {QWEN: MODEL_PROVIDERS}, OPENAI_BASE_URL=A), "cannot be overridden"),
    (case("qwen --sandbox", OPENAI_BASE_URL=A), "sandbox"),
    (case("gemini", {GEMINI: auth("oauth-personal")}), "Google login"),
    (case("gemini", {**GEMINI_KEY, "project/.env": f"GOOGLE_GEMINI_BASE_URL={B}"}), "may or may not use"),
    (case("aider --model bedrock/m"), "does not know"),
    (case("aider", {AIDER: f"set-env:\n- OLLAMA_API_BASE={A}"}), "cannot be overridden"),
    (case("aider --no-verify-ssl", OPENAI_API_BASE=A), "TLS"),
]  # fmt: skip


@pytest.mark.parametrize(("setup", "reason"), LEFT, ids=[reason for _, reason in LEFT])
def test_in_doubt_the_command_is_left_untouched_with_the_reason(plan, setup, reason):
    made = plan(**setup)
    assert made.pointed_at(PROXY) == made.command
    assert reason in str(made.unguarded)
    assert "secret" not in str(made.unguarded)


def test_json_with_comments_and_the_rest_of_an_inline_configuration_are_kept(plan):
    text = '{\n  // Mine.\n  "provider": {"mine": {"options": {"baseURL": "' + A + '", /* last */},},},\n}'
    made = plan("opencode", {"project/opencode.jsonc": text}, OPENCODE_CONFIG_CONTENT='{"theme": "dark",}')
    inline = json.loads(made.pointed_at(PROXY).variables["OPENCODE_CONFIG_CONTENT"])
    assert inline == {"theme": "dark", **opencode(PROXY + "/a.test/v1")}


def test_any_other_program_gets_the_usual_variables(plan):
    made = plan("python app.py", OLLAMA_HOST="box.test", ANTHROPIC_BASE_URL=A)
    assert made.pointed_at(PROXY).variables.items() - made.command.variables.items() == {
        ("OPENAI_BASE_URL", PROXY + "/api.openai.com"),
        ("ANTHROPIC_BASE_URL", PROXY + "/a.test/v1"),
        ("GOOGLE_GEMINI_BASE_URL", PROXY + "/generativelanguage.googleapis.com"),
        ("OLLAMA_HOST", PROXY + "/box.test"),
    }
    assert upstreams(made)["ollama"] == "http://box.test:11434"


@pytest.mark.parametrize(
    "setup",
    [
        case("python app.py", {"project/.env": f"OPENAI_BASE_URL={A}"}),
        case("python ../tool/app.py", {"tool/app.py": "", "tool/.env": f"OPENAI_API_BASE={A}"}),
        case("node --env-file=my.env app.js", {"project/my.env": f"OPENAI_BASE_URL={A}"}),
        case("python app.py", OPENAI_API_KEY=OTHER_KEY),
        case("python app.py", OPENAI_API_BASE=A),
    ],
)
def test_no_variable_is_added_that_would_send_another_providers_key_to_openai(plan, setup):
    assert "OPENAI_BASE_URL" not in plan(**setup).pointed_at(PROXY).variables


def test_a_folder_or_a_pipe_named_env_is_not_read(plan, tmp_path):
    (tmp_path / "project/.env").mkdir()
    assert "openai" in upstreams(plan(["python", "a prompt " * 999]))
    os.mkfifo(tmp_path / ".env")
    assert "not a regular file" in plan("python app.py").unguarded["openai"]


def test_a_socks_proxy_leaves_the_command_to_use_it(plan, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    made = plan("claude", ANTHROPIC_BASE_URL=A)
    assert not made.redirects
    assert "socks5" in made.unguarded["anthropic"]


def test_an_upstream_without_a_name_replaces_only_the_provider_in_use(plan):
    files = {OPENCODE: opencode(A), "project/opencode.json": opencode(A, "other")}
    assert upstreams(plan("opencode -m other/m", files, [B])) == {"mine": A, "other": B}
    assert upstreams(plan("opencode -m other/m", files, [f"mine={B}"])) == {"mine": B, "other": A}


def test_one_upstream_is_never_given_the_keys_of_two_providers(plan):
    keys = {"OPENAI_API_KEY": OPENAI_KEY, "ANTHROPIC_API_KEY": ANTHROPIC_KEY}
    with pytest.raises(SettingsError, match="keys for anthropic and openai"):
        plan("python app.py", upstreams=[A], **keys)
    with pytest.raises(SettingsError, match="has only: openai, anthropic"):
        plan("python app.py", upstreams=[f"opnai={A}"], **keys)
    assert upstreams(plan("python app.py", upstreams=[f"openai={A}"], **keys))["anthropic"] == ANTHROPIC


@given(st.lists(st.tuples(st.sampled_from([None, A, B]), st.booleans(), st.booleans(), st.booleans()), max_size=5))
def test_whichever_doubtful_places_are_heeded_a_request_ends_where_it_would_have(layers):
    def writer(index):
        return lambda command, url: command.with_variable(str(index), url)

    places = [
        Place(str(index), url, certain or writable, writer(index) if writable else None)
        for index, (url, certain, writable, _) in enumerate(layers)
    ]
    made = make_plan(Command(("agent",), (), {}, None), [Endpoint(name="x", places=places)], {})
    heeded = [place for place, (*_, heeds) in zip(places, layers, strict=True) if place.certain or heeds]
    written = made.pointed_at(PROXY).variables
    before = next((place.value for place in heeded if place.value), None)
    after = next(filter(None, (written.get(place.where, place.value) for place in heeded)), None)
    assert (upstreams(made)["x"] if after and after.startswith(PROXY) else after) == before


@pytest.mark.parametrize(
    "odd", [[], 3, "text", {"provider": 3, "env": [], "security": "x", "modelProviders": {"openai": [3]}}]
)
@pytest.mark.parametrize("agent", ["codex", "claude", "opencode", "qwen", "gemini", "aider"])
def test_files_of_an_unexpected_shape_are_no_crash(plan, agent, odd):
    names = [CODEX, CLAUDE, OPENCODE, QWEN, GEMINI, AIDER, LOGINS, CATALOGUE, ".claude.json", ".codex/auth.json"]
    assert not plan(agent, {name: json.dumps(odd) for name in names}).redirects


def test_a_fault_in_reading_leaves_the_command_untouched(tmp_path):
    made = plan_for(Agent((), lambda command: 1 / 0, ""), Command(("agent",), (), {}, tmp_path), {})
    assert not made.redirects
    assert "ZeroDivisionError" in str(made.unguarded)
