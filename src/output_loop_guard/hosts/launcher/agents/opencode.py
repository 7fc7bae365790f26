"""OpenCode. Each provider is redirected in `OPENCODE_CONFIG_CONTENT`, which is merged over the user's files."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..command import Command, Place, first_value, with_nested
from ..config import JSON, JSONC, Config, expanded, git_root, named_paths, upward
from ..endpoint import ANTHROPIC, ELSEWHERE, EVERY_PROVIDER, GEMINI, OPENAI, OPENROUTER, Agent, Endpoint, Vendor, if_set

_INLINE = "OPENCODE_CONFIG_CONTENT"
_REFERENCE = r"\{env:([^}]+)\}"
_FILE_NAMES = ("opencode.jsonc", "opencode.json")
_MANAGED = Path(
    {"darwin": "/Library/Application Support/opencode", "win32": "C:/ProgramData/opencode"}.get(
        sys.platform, "/etc/opencode"
    )
)
_BUILT_IN = {
    "openai": OPENAI,
    "anthropic": ANTHROPIC,
    "google": replace(GEMINI, url=GEMINI.url + "/v1beta"),
    "deepseek": Vendor("https://api.deepseek.com"),
    "openrouter": OPENROUTER,
}
"""Other providers' URLs come from OpenCode's cached catalogue, which lacks these or may not exist yet."""
_URL_VARIABLES = {"@ai-sdk/openai": "OPENAI_BASE_URL", "@ai-sdk/anthropic": "ANTHROPIC_BASE_URL"}
_CLOUDS = ("bedrock", "vertex", "azure", "copilot")


def endpoints(command: Command) -> Iterator[Endpoint]:
    managed = [Config.read(_MANAGED / name, JSONC) for name in _FILE_NAMES]
    inline, files = _inline(command), _config_files(command)
    configs = [*managed, inline, *files]
    if broken := next((config for config in configs if config.unreadable), None):
        yield Endpoint(name=EVERY_PROVIDER, selected=True, obstacle=broken.where)
        return
    logins = Config.read(command.path_in("XDG_DATA_HOME", command.home / ".local/share") / "opencode/auth.json", JSON)
    catalogue = Config.read(command.path_in("XDG_CACHE_HOME", command.home / ".cache") / "opencode/models.json", JSON)

    def places(*keys: str) -> list[Place]:
        def write(command: Command, url: str) -> Command:
            return command.with_variable(_INLINE, json.dumps(with_nested(_inline(command).table, keys, url)))

        override = replace(inline.key(*keys), write=write)
        found = [*(file.key(*keys) for file in managed), override, *(file.key(*keys) for file in files)]
        return [expanded(place, _REFERENCE, command.variables) for place in found]

    model = command.option("-m", "--model").value or first_value(places("model"))
    selected = str(model).partition("/")[0] if model else None
    obstacle = if_set(ELSEWHERE, [command.word("--attach")])
    if not command.word("run").value:  # After `run`, these would be words of the prompt.
        # Each project that a server opens may give the same provider another URL.
        obstacle = if_set("as a server it may open other projects", [command.word("serve", "web", "acp")])
        obstacle = obstacle or if_set(ELSEWHERE, [command.word("attach")])
    remote = any(logins.key(name, "type").value == "wellknown" for name in logins.table)

    configured = [name for config in configs for name in config.section("provider")]
    for name in dict.fromkeys([*filter(None, [selected]), *configured, *logins.table, *_BUILT_IN, *catalogue.table]):
        key_variables = catalogue.key(name, "env").value or ([f"{name.upper()}_API_KEY"] if name in _BUILT_IN else [])
        keys = [
            *places("provider", name, "options", "apiKey"),
            logins.key(name, "key"),
            *map(command.variable, key_variables),
        ]
        # Naming a provider in the configuration would switch it on, so one that is not in use is left out.
        if not (name == selected or name in configured or name in logins.table or first_value(keys)):
            continue
        package = str(first_value([*places("provider", name, "npm"), catalogue.key(name, "npm")]) or f"@ai-sdk/{name}")
        urls = [*places("provider", name, "options", "baseURL")]
        # Unlike `baseURL`, a provider's `api` loses to the `api` of one of its models.
        models = [
            *(config.section("provider", name, "models") for config in configs),
            catalogue.section(name, "models"),
        ]
        urls += [Place(f"the settings of a {name} model", url, certain=False) for url in _model_urls(models)]
        urls += [replace(place, write=None) for place in places("provider", name, "api")]
        urls.append(catalogue.key(name, "api"))
        if package in _URL_VARIABLES:
            urls.append(replace(command.variable(_URL_VARIABLES[package]), write=None))

        own_obstacle = None
        if logins.key(name, "type").value == "oauth":
            own_obstacle = "a subscription login is not guarded"
        elif any(cloud in name + package for cloud in _CLOUDS):
            own_obstacle = "Bedrock, Vertex and other cloud platforms are not guarded"
        elif remote and not first_value(places("provider", name, "options", "baseURL")):
            own_obstacle = "your organisation's remote configuration may set its URL"
        yield Endpoint(
            name=name,
            places=urls,
            selected=name == selected,
            obstacle=obstacle or own_obstacle,
            version_path="/v1beta" if package == "@ai-sdk/google" else "/v1",
            default=_BUILT_IN.get(name),
            keys=keys,
            without_key="it has no API key that loop-guard can see",
            default_obstacle=None if name in _BUILT_IN else "no baseURL was found for it; pass --upstream",
        )


def _model_urls(tables: list[Mapping[str, Any]]) -> list[Any]:
    models = [Config("", table).key(model, "provider", "api").value for table in tables for model in table]
    return [url for url in models if url]


def _inline(command: Command) -> Config:
    return Config.parse(_INLINE, command.variables.get(_INLINE, ""), JSONC)


def _config_files(command: Command) -> list[Config]:
    """The user's and the project's files, from the one that wins to the one that loses."""
    start = (command.folder / (command.option("--dir").value or "")).resolve()
    if not command.word("run").value:  # The terminal interface takes a project's folder as an argument.
        start = next((path for path in named_paths(start, command.arguments) if path.is_dir()), start)
    root = git_root(start)
    project = [folder for folder in upward(start) if not root or folder.is_relative_to(root)]
    if if_set("", [command.variable("OPENCODE_DISABLE_PROJECT_CONFIG")]):
        project = []
    user = command.path_in("XDG_CONFIG_HOME", command.home / ".config") / "opencode"

    folders = [command.folder / extra] if (extra := command.variables.get("OPENCODE_CONFIG_DIR")) else []
    folders += [folder / ".opencode" for folder in reversed(dict.fromkeys([*project, command.home]))]
    paths = [folder / name for folder in (*folders, *project) for name in _FILE_NAMES]
    paths += [command.folder / custom] if (custom := command.variables.get("OPENCODE_CONFIG")) else []
    paths += [user / name for name in (*_FILE_NAMES, "config.json")]
    return [Config.read(path, JSONC) for path in paths]


AGENT = Agent(
    ("opencode", "opencode-ai"), endpoints, "OpenCode made no model call, or used a provider that was not redirected"
)
