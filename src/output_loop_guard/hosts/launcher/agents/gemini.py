"""Gemini CLI. With an API key it reads its URL from `GOOGLE_GEMINI_BASE_URL`."""

from collections.abc import Iterator
from pathlib import Path

from ..command import Command, first_value
from ..config import JSONC, Config
from ..endpoint import GEMINI, Agent, Endpoint
from .gemini_family import Files, Layout

_LAYOUT = Layout(".gemini", "gemini-cli", "GEMINI_CLI", "GEMINI_SANDBOX")


def endpoints(command: Command) -> Iterator[Endpoint]:
    home = command.path_in("GEMINI_CLI_HOME", command.home) / _LAYOUT.folder_name
    files = Files.read(command, _LAYOUT, home, trusted=_loads_project_files(command, home))
    urls = files.variable("GOOGLE_GEMINI_BASE_URL")
    login = first_value(files.setting("security", "auth", "selectedType"))
    obstacle = None
    if login not in (None, "gemini-api-key", "gateway"):
        obstacle = "a Google login and Vertex AI are not guarded"
    elif login is None and not first_value(urls):
        # Without a saved choice, Gemini CLI takes any base URL for a gateway's and then refuses to start.
        obstacle = "no sign-in method is saved; choose the Gemini API key with /auth"
    yield Endpoint(
        name="gemini",
        places=urls,
        selected=True,
        obstacle=obstacle or files.obstacle(),
        default=GEMINI,
        keys=files.variable("GEMINI_API_KEY"),
    )


def _loads_project_files(command: Command, home: Path) -> bool:
    user = Config.read(home / "settings.json", JSONC)
    if command.word("--ignore-env").value or user.key("advanced", "ignoreLocalEnv").value:
        return False
    if command.variables.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    rules = Config.read(home / "trustedFolders.json", JSONC).table
    levels = [level for folder, level in rules.items() if command.folder.is_relative_to(folder)]
    return bool(levels) and "DO_NOT_TRUST" not in levels


AGENT = Agent(
    ("gemini", "@google/gemini-cli"), endpoints, "Gemini CLI made no model call, or changed its sign-in method"
)
