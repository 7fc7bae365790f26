"""Qwen Code. Its sign-in method decides which API it speaks, and so which variable holds its URL."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..command import Command, Place, first_value
from ..config import JSONC, Config
from ..endpoint import Agent, Endpoint
from .gemini_family import Files, Layout

_LAYOUT = Layout(".qwen", "qwen-code", "QWEN_CODE", "QWEN_SANDBOX")
_VERSION_PATHS = {"openai": "/v1", "anthropic": ""}


def endpoints(command: Command) -> Iterator[Endpoint]:
    home = command.path_in("QWEN_HOME", command.home / _LAYOUT.folder_name)
    asks_for_trust = Config.read(home / "settings.json", JSONC).key("security", "folderTrust", "enabled").value
    files = Files.read(command, _LAYOUT, home, trusted=not asks_for_trust)
    if command.word("--bare").value:
        files = replace(files, settings=(), dotenvs=())

    methods = [command.option("--auth-type", "--authType"), *files.setting("security", "auth", "selectedType")]
    guesses = (api for api in _VERSION_PATHS if first_value(files.variable(f"{api.upper()}_BASE_URL")))
    api = str(first_value(methods) or next(guesses, "openai"))
    if api not in _VERSION_PATHS:
        yield Endpoint(name=api, selected=True, obstacle="only its openai and anthropic sign-in methods are guarded")
        return

    model = first_value(
        [command.option("-m", "--model"), *files.setting("model", "name"), *files.variable(f"{api.upper()}_MODEL")]
    )
    variable = files.variable(f"{api.upper()}_BASE_URL")
    if first_value(methods) and not first_value(variable):
        # A new variable would also redirect the programs that Qwen Code runs, with their own keys.
        variable = [replace(place, write=None) for place in variable]
    yield Endpoint(
        name=api,
        places=[
            *(_model_url(place, model) for place in files.setting("modelProviders", api)),
            command.option("--openai-base-url", "--openaiBaseUrl"),
            *variable,
            *files.setting("security", "auth", "baseUrl"),
        ],
        selected=True,
        obstacle=files.obstacle(),
        version_path=_VERSION_PATHS[api],
        default_obstacle="no base URL was found for it; pass --upstream",
    )


def _model_url(listed: Place, model: object) -> Place:
    """The URL that `modelProviders` gives the chosen model, which wins over every argument and variable."""
    entries = listed.value if isinstance(listed.value, list) else []
    urls = (entry.get("baseUrl") for entry in entries if isinstance(entry, Mapping) and entry.get("id") == model)
    return replace(listed, value=next(urls, None))


AGENT = Agent(
    ("qwen", "@qwen-code/qwen-code"), endpoints, "Qwen Code made no model call, or used a model in modelProviders"
)
