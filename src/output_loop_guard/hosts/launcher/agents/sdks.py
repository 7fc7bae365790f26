"""Any other program: it gets the variables that the model SDKs read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..command import Command, Place
from ..config import DOTENV, Config, named_paths, upward
from ..endpoint import ANTHROPIC, GEMINI, OLLAMA, OPENAI, Agent, Endpoint, Vendor, own_network
from .anthropic_profiles import profile_urls


@dataclass(frozen=True)
class _Sdk:
    name: str
    vendor: Vendor
    url_variables: dict[str, str]
    """The version path that each variable expects. The official SDK's comes first, then LangChain's and LiteLLM's."""
    key_variables: tuple[str, ...] = ()


_SDKS = (
    _Sdk("openai", OPENAI, {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"}, ("OPENAI_API_KEY",)),
    _Sdk(
        "anthropic",
        ANTHROPIC,
        {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": "", "ANTHROPIC_API_BASE": ""},
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    _Sdk("gemini", GEMINI, {"GOOGLE_GEMINI_BASE_URL": ""}, ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    _Sdk("ollama", OLLAMA, {"OLLAMA_HOST": "", "OLLAMA_API_BASE": "", "OLLAMA_BASE_URL": "/v1"}),
)
_DOTENV_NAMES = (".env", ".env.local")


def endpoints(command: Command) -> Iterator[Endpoint]:
    files = _dotenv_files(command)

    def places(variable: str) -> list[Place]:
        own = command.variable(variable)
        if variable == "OLLAMA_HOST":
            own = replace(own, value=_ollama_url(own.value))
        profiles = profile_urls(command) if variable == "ANTHROPIC_BASE_URL" else []
        return [own, *(file.key(variable) for file in files), *profiles]

    for sdk in _SDKS:
        obstacle = own_network(command, places)
        if sdk.vendor is OLLAMA and command.word("serve", "start").value and "ollama" in command.program[0]:
            obstacle = "the server would listen on the proxy's address"
        # Libraries disagree on which variable wins, so each keeps its own URL, and none is added beside another.
        configured = any(place.value for variable in sdk.url_variables for place in places(variable))
        for index, (variable, version_path) in enumerate(sdk.url_variables.items()):
            yield Endpoint(
                name=sdk.name,
                places=places(variable),
                obstacle=obstacle,
                version_path=version_path,
                default=sdk.vendor if index == 0 and not configured else None,
                keys=[place for key in sdk.key_variables for place in places(key)],
            )


def _dotenv_files(command: Command) -> list[Config]:
    """The files that the program may load. A variable of ours would keep it from taking the value in one."""
    named = named_paths(command.folder, command.program + command.arguments)
    folders = [folder for start in (command.folder, *named) for folder in upward(start)]
    paths = [folder / name for folder in folders for name in _DOTENV_NAMES]
    paths += [path for path in named if ".env" in path.name]
    return [Config.read(path, DOTENV, certain=False) for path in dict.fromkeys(paths)]


def _ollama_url(host: str | None) -> str | None:
    """Ollama's clients take a host without a scheme, and then assume Ollama's port."""
    if not host or "://" in host:
        return host
    authority, slash, path = host.partition("/")
    port = "" if ":" in authority.rpartition("]")[2] else ":11434"
    return f"http://{'127.0.0.1' if authority.startswith(':') else ''}{authority}{port}{slash}{path}"


AGENT = Agent((), endpoints, "it made no model call, or it sets its base URL itself and ignores the SDKs' variables")
