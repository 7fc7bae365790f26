"""aider. It reaches every provider through LiteLLM, which reads one or two variables for each.

Its `.env` files win over the environment, and its options are written into the environment after them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..command import Command, Place, assigned, first_value
from ..config import DOTENV, YAML, Config, git_root, named_paths
from ..endpoint import ANTHROPIC, OLLAMA, OPENAI, OPENROUTER, OWN_NETWORK, Agent, Endpoint, Vendor, if_set, own_network


@dataclass(frozen=True)
class _Provider:
    url_variables: tuple[str, ...]
    """An earlier variable wins over a later one."""
    default: Vendor | None = None
    version_path: str = "/v1"
    bare_models: tuple[str, ...] = ()
    """How the names of its models begin when they are given without the provider."""


_PROVIDERS = {
    "openai": _Provider(("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI, bare_models=("gpt-", "o1", "o3", "o4", "4o")),
    "anthropic": _Provider(
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), ANTHROPIC, "", ("claude-", "sonnet", "haiku", "opus")
    ),
    "deepseek": _Provider(("DEEPSEEK_API_BASE",), Vendor("https://api.deepseek.com/beta")),
    "openrouter": _Provider(("OPENROUTER_API_BASE",), OPENROUTER),
    "ollama": _Provider(("OLLAMA_API_BASE",), OLLAMA, "", ("ollama_chat/",)),
    "lm_studio": _Provider(("LM_STUDIO_API_BASE",)),
    "hosted_vllm": _Provider(("HOSTED_VLLM_API_BASE",)),
    "gemini": _Provider(("GEMINI_API_BASE",), version_path="/v1beta"),
}
_OPTIONS_FOR = {
    "OPENAI_API_BASE": "openai-api-base",
    "OPENAI_API_KEY": "openai-api-key",
    "ANTHROPIC_API_KEY": "anthropic-api-key",
}


class _Settings:
    def __init__(self, command: Command) -> None:
        self._command = command
        root = git_root(command.folder)
        folders = list(dict.fromkeys(filter(None, (command.folder, root, command.home))))
        self._dotenvs: list[Config] = []
        chosen = command.option("-c", "--config").value
        paths = [command.folder / chosen] if chosen else [folder / ".aider.conf.yml" for folder in folders]
        self._files = [Config.read(path, YAML) for path in paths]

        extra = first_value(self.option("env-file"))
        paths = [command.folder / str(extra)] if extra else []
        paths += [*(folder / ".env" for folder in folders), command.home / ".aider/oauth-keys.env"]
        # Given files of another repository, aider starts again with that repository's settings.
        others: set[Path | None] = {git_root(path) for path in named_paths(command.folder, command.arguments)}
        for other in filter(None, others - {*folders}):
            self._dotenvs.append(Config.read(other / ".env", DOTENV, certain=False))
            self._files.insert(0, Config.read(other / ".aider.conf.yml", YAML, certain=False))
        self._dotenvs += [Config.read(path, DOTENV) for path in paths]

    def option(self, name: str) -> list[Place]:
        variables = self._environment("AIDER_" + name.upper().replace("-", "_"))
        stored = [*(replace(place, write=None) for place in variables), *(file.key(name) for file in self._files)]
        return [self._command.option(f"--{name}"), *stored]

    def variable(self, name: str) -> list[Place]:
        options = self.option(_OPTIONS_FOR[name]) if name in _OPTIONS_FOR else []
        return [*options, self._assigned("set-env", name), *self._environment(name)]

    def keys(self, provider: str) -> list[Place]:
        return [self._assigned("api-key", provider), *self.variable(f"{provider.upper()}_API_KEY")]

    def _environment(self, name: str) -> list[Place]:
        return [*(file.key(name) for file in self._dotenvs), self._command.variable(name)]

    def _assigned(self, option: str, name: str) -> Place:
        """One entry of a list of `NAME=VALUE`. A list in the arguments would replace a stored one whole."""
        given, *stored = self.option(option)
        source = next((place for place in stored if place.value), None)
        if given.value or not source:
            return self._command.assignment([f"--{option}"], name)
        entries = source.value if isinstance(source.value, list) else str(source.value).strip("[]").split(",")
        return replace(source, value=assigned(str(entry).strip(" \"'") for entry in entries).get(name))


def endpoints(command: Command) -> Iterator[Endpoint]:
    settings = _Settings(command)
    model = str(first_value(settings.option("model")) or "")
    obstacle = own_network(command, settings.variable) or if_set(OWN_NETWORK, [command.word("--no-verify-ssl")])
    if str(first_value(settings.option("verify-ssl"))).lower() in ("false", "no", "0"):
        obstacle = f"{OWN_NETWORK} (verify-ssl)"
    known = False
    for name, provider in _PROVIDERS.items():
        selected = model.partition("/")[0] == name or model.startswith(provider.bare_models)
        known = known or selected
        yield Endpoint(
            name=name,
            places=[place for variable in provider.url_variables for place in settings.variable(variable)],
            selected=selected,
            obstacle=obstacle,
            version_path=provider.version_path,
            default=provider.default,
            keys=settings.keys(name),
            without_key=None if selected else "it has no key",
            default_obstacle=None if provider.default else f"{provider.url_variables[0]} is not set",
        )
    if "/" in model and not known:
        obstacle = "loop-guard does not know how aider reaches this provider"
        yield Endpoint(name=model.partition("/")[0], selected=True, obstacle=obstacle)


AGENT = Agent(("aider", "aider-chat"), endpoints, "aider made no model call, or its model settings have an api_base")
