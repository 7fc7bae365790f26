"""Codex CLI. It ignores the SDKs' variables, so each provider is redirected with `-c`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..command import Command, Place, assigned, first_value, with_nested
from ..config import DOTENV, JSON, TOML, Config, upward
from ..endpoint import ELSEWHERE, OLLAMA, OPENAI, SUBSCRIPTION, Agent, Endpoint, Vendor, if_set, own_network

_OVERRIDE = ("-c", "--config")
_SYSTEM = Path("/etc/codex")
_LOCAL_SERVERS = {"ollama": Vendor(OLLAMA.url + "/v1"), "lmstudio": Vendor("http://127.0.0.1:1234/v1")}


def endpoints(command: Command) -> Iterator[Endpoint]:
    home = command.path_in("CODEX_HOME", command.home / ".codex")
    managed = Config.read(_SYSTEM / "managed_config.toml", TOML)
    overrides, files = _overrides(command), _config_files(command, home)

    def places(*keys: str) -> list[Place]:
        override = replace(command.assignment(_OVERRIDE, ".".join(keys)), value=overrides.key(*keys).value)
        if any("." in key or "=" in key for key in keys):  # `-c` has no way to quote a provider's name.
            override = replace(override, write=None)
        return [managed.key(*keys), override, *(file.key(*keys) for file in files)]

    def setting(*keys: str) -> object:
        return first_value(place for place in places(*keys) if place.certain)

    selected = setting("model_provider") or "openai"
    if command.word("--oss").value:
        selected = command.option("--local-provider").value or setting("oss_provider") or "ollama"
    dotenv = Config.read(home / ".env", DOTENV)
    obstacle = if_set(ELSEWHERE, [command.word("--remote", "--cloud")])
    obstacle = obstacle or own_network(command, lambda name: [dotenv.key(name)])

    login = Config.read(home / "auth.json", JSON)
    # Codex sends a ChatGPT login to another address than an API key, but only while `openai_base_url` is unset.
    subscribed = login.key("tokens").value or setting("cli_auth_credentials_store") in ("keyring", "auto")
    built_in = Endpoint(name="openai", places=places("openai_base_url"), obstacle=obstacle, version_path="/v1")
    if selected == "openai":
        old_variable = replace(command.variable("OPENAI_BASE_URL"), certain=False, write=None)  # Old versions read it.
        built_in = replace(
            built_in,
            places=[*built_in.places, old_variable],
            selected=True,
            default=OPENAI,
            keys=[command.variable("CODEX_API_KEY"), login.key("OPENAI_API_KEY")],
            without_key=SUBSCRIPTION,
            default_obstacle="a ChatGPT login, or one in the keyring, is not guarded" if subscribed else None,
        )
    yield built_in

    if isinstance(selected, str) and selected in _LOCAL_SERVERS:
        port = command.variable("CODEX_OSS_PORT")
        yield Endpoint(
            name=selected,
            places=[
                command.variable("CODEX_OSS_BASE_URL"),
                Place(port.where, f"http://localhost:{port.value}/v1" if port.value else None),
            ],
            selected=True,
            obstacle=obstacle,
            version_path="/v1",
            default=_LOCAL_SERVERS[selected],
        )

    # A resumed session keeps the provider that it began with, so every provider is redirected.
    names = [
        str(selected),
        *(name for file in (managed, overrides, *files) for name in file.section("model_providers")),
    ]
    for name in dict.fromkeys(names):
        if name != "openai" and name not in _LOCAL_SERVERS:
            signed = name.startswith("amazon-bedrock") or setting("model_providers", name, "aws")
            yield Endpoint(
                name=name,
                places=places("model_providers", name, "base_url"),
                selected=name == selected,
                obstacle="requests to Bedrock are signed for their own address" if signed else obstacle,
                version_path="/v1",
                default_obstacle="no base_url was found for it",
            )


def _overrides(command: Command) -> Config:
    table: dict[str, object] = {}
    for key, text in assigned(command.option_values(*_OVERRIDE)).items():
        value = Config.parse(key, f"value = {text}", TOML).table.get("value", text)  # What is not TOML is plain text.
        table = with_nested(table, key.split("."), value)
    return Config(_OVERRIDE[0], table)


def _config_files(command: Command, home: Path) -> list[Config]:
    # Current versions ignore a project's providers. Older ones heed them if the user trusts the project.
    project = upward((command.folder / (command.option("-C", "--cd").value or "")).resolve())
    folders = [folder / ".codex" for folder in project if folder / ".codex" not in (home, command.home / ".codex")]
    files = [Config.read(folder / "config.toml", TOML, certain=False) for folder in folders]
    if profile := command.option("-p", "--profile").value:
        files.append(Config.read(home / f"{profile}.config.toml", TOML))
    if not command.word("--ignore-user-config").value:
        files.append(Config.read(home / "config.toml", TOML))
    return [*files, Config.read(_SYSTEM / "config.toml", TOML)]


AGENT = Agent(("codex", "@openai/codex"), endpoints, "Codex made no model call, or a policy sets its provider")
