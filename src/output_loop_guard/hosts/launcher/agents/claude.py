"""Claude Code. The `env` table of its settings wins over the environment, and `--settings` wins over that."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..command import Command, Place, with_nested
from ..config import JSON, Config, git_root
from ..endpoint import (
    ANTHROPIC,
    ELSEWHERE,
    OWN_NETWORK,
    SUBSCRIPTION,
    Agent,
    Endpoint,
    if_set,
    own_network,
)
from .anthropic_profiles import profile_urls

_URL = "ANTHROPIC_BASE_URL"
_MANAGED = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
_OWN_CONNECTION = ("CLAUDE_CODE_CLIENT_CERT", "ANTHROPIC_UNIX_SOCKET")
_OTHER_PROCESS = ("--bg", "--background", "--cloud", "--tmux", "--remote-control", "agents", "attach")


def endpoints(command: Command) -> Iterator[Endpoint]:
    home = command.path_in("CLAUDE_CONFIG_DIR", command.home / ".claude")
    state = Config.read(command.path_in("CLAUDE_CONFIG_DIR", command.home) / ".claude.json", JSON)
    managed_paths = [
        *sorted(_MANAGED.glob("managed-settings.d/*.json"), reverse=True),
        _MANAGED / "managed-settings.json",
    ]
    managed = [Config.read(path, JSON) for path in managed_paths]
    option = command.option("--settings")
    inline = not option.value or option.value.startswith("{")
    given = (
        Config.parse(option.where, option.value or "", JSON)
        if inline
        else Config.read(command.folder / option.value, JSON)
    )
    files = [*_settings_files(command, home, state), state]

    def write(command: Command, url: str) -> Command:
        assert option.write
        return option.write(command, json.dumps(with_nested(given.table, ("env", _URL), url)))

    def places(name: str) -> list[Place]:
        # Only the last --settings counts, and a file's secrets must not be copied into the arguments: others see them.
        override = replace(given.key("env", name), write=write if inline and not given.unreadable else None)
        return [
            *(file.key("env", name) for file in managed),
            override,
            *(file.key("env", name) for file in files),
            command.variable(name),
        ]

    clouds = (place for cloud in _CLOUDS for place in places(f"CLAUDE_CODE_USE_{cloud}"))
    organisation = Config.read(home / "remote-settings.json", JSON).table
    yield Endpoint(
        name="anthropic",
        places=[*places(_URL), *profile_urls(command)],
        selected=True,
        obstacle=if_set("Bedrock, Vertex and other cloud platforms are not guarded", clouds)
        or if_set(ELSEWHERE, [command.word(*_OTHER_PROCESS)])
        or if_set(OWN_NETWORK, (place for name in _OWN_CONNECTION for place in places(name)))
        or own_network(command, places),
        default=ANTHROPIC,
        keys=[*places("ANTHROPIC_API_KEY"), *places("ANTHROPIC_AUTH_TOKEN"), state.key("primaryApiKey")],
        without_key=SUBSCRIPTION,
        default_obstacle="it would stop fetching your organisation's settings" if organisation else None,
        default_variables={"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"},
    )


def _settings_files(command: Command, home: Path, state: Config) -> list[Config]:
    # Claude Code takes a URL from a project only after the user has trusted it, and never asks with --print.
    trusted = bool(command.word("-p", "--print").value) or any(
        state.key("projects", folder.as_posix(), "hasTrustDialogAccepted").value
        for folder in (command.folder, git_root(command.folder) or command.folder)
    )
    root = git_root(command.folder) or command.folder
    paths = {
        "local": dict.fromkeys(folder / ".claude/settings.local.json" for folder in (root, command.folder)),
        "project": [command.folder / ".claude/settings.json"] if command.folder / ".claude" != home else [],
        "user": [home / "settings.json"],
    }
    chosen = command.option("--setting-sources").value
    # These modes skip some of the files, or read the project's from another folder.
    plain = not command.word("--restricted", "--safe-mode", "-w", "--worktree").value
    return [
        Config.read(path, JSON, certain=plain and (trusted or source == "user"))
        for source in paths
        if chosen is None or source in chosen
        for path in paths[source]
    ]


AGENT = Agent(
    ("claude", "@anthropic-ai/claude-code"), endpoints, "Claude Code made no model call, or a policy sets its URL"
)
