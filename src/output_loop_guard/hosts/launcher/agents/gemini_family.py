"""The files of Gemini CLI, and of Qwen Code, which began as a fork of it."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..command import Command, Place
from ..config import DOTENV, JSONC, Config, expanded, upward
from ..endpoint import OWN_NETWORK, SANDBOX, if_set, own_network

_REFERENCE = r"\$\{?(\w+)\}?"
_SYSTEM = Path({"darwin": "/Library/Application Support", "win32": "C:/ProgramData"}.get(sys.platform, "/etc"))


@dataclass(frozen=True)
class Layout:
    folder_name: str
    """The folder for its files in a project and in the home folder."""
    system_name: str
    variable_prefix: str
    sandbox_variable: str


@dataclass(frozen=True)
class Files:
    command: Command
    layout: Layout
    settings: tuple[Config, ...]
    dotenvs: tuple[Config, ...]

    @classmethod
    def read(cls, command: Command, layout: Layout, user_folder: Path, *, trusted: bool) -> Self:
        """`trusted` says whether the program is known to trust the current folder, and so to read its files."""
        system = _SYSTEM / layout.system_name
        project = command.folder / layout.folder_name
        prefix = layout.variable_prefix
        settings = (
            Config.read(command.path_in(f"{prefix}_SYSTEM_SETTINGS_PATH", system / "settings.json"), JSONC),
            Config.read(project / "settings.json", JSONC, certain=trusted or project == user_folder),
            Config.read(user_folder / "settings.json", JSONC),
            Config.read(command.path_in(f"{prefix}_SYSTEM_DEFAULTS_PATH", system / "system-defaults.json"), JSONC),
        )
        # Only the first .env file that is found is loaded. Which one that is depends on trust.
        paths = [folder / name for folder in upward(command.folder) for name in (f"{layout.folder_name}/.env", ".env")]
        paths += [user_folder / ".env", command.home / ".env"]
        found = [path for path in paths if os.path.exists(path)]
        dotenvs = (Config.read(path, DOTENV, certain=trusted) for path in (found[:1] if trusted else found))
        return cls(command, layout, settings, tuple(dotenvs))

    def setting(self, *keys: str) -> list[Place]:
        return [expanded(file.key(*keys), _REFERENCE, self.command.variables) for file in self.settings]

    def variable(self, name: str) -> list[Place]:
        return [self.command.variable(name), *(file.key(name) for file in self.dotenvs), *self.setting("env", name)]

    def obstacle(self) -> str | None:
        sandbox = [self.command.word("-s", "--sandbox"), *self.variable(self.layout.sandbox_variable)]
        proxy = [self.command.option("--proxy"), *self.setting("proxy")]
        return (
            if_set(SANDBOX, [*sandbox, *self.setting("tools", "sandbox")])
            or if_set(OWN_NETWORK, proxy)
            or own_network(self.command, self.variable)
        )
