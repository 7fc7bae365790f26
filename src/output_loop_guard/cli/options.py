"""Settings for a command: flags win over variables, which win over the TOML file."""

import argparse
import dataclasses
import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..errors import GuardError, SettingsError
from ..hosts.proxy.settings import ProxySettings
from ..settings import SWITCH, Settings, from_text

S = TypeVar("S", bound=Settings)

MAX_CONFIG_BYTES = 1 << 20


def add_settings(parser: argparse.ArgumentParser, cls: type[Settings], *, skip: Collection[str] = ()) -> None:
    """Add `--config`, and a flag for each setting that is not named in `skip`."""
    group = parser.add_argument_group(
        "settings", "Each can also be a variable (LOOP_GUARD_SENSITIVITY) or a key in the TOML file."
    )
    group.add_argument("--config", metavar="FILE", help="a TOML file of settings (or LOOP_GUARD_CONFIG)")
    for field in dataclasses.fields(cls):
        if field.name in skip:
            continue
        kind, text = field.metadata["kind"], field.metadata["help"]
        if kind is SWITCH:
            group.add_argument(_flag(field.name), action=argparse.BooleanOptionalAction, help=text)
        else:
            default = "" if field.default is None else f"; default {field.default}"
            action = "append" if field.name == "upstream" else "store"
            text = f"{text} ({kind.expected}{default})"
            group.add_argument(_flag(field.name), action=action, metavar="VALUE", help=text)


def load_settings(args: argparse.Namespace, cls: type[S], *, ignore: Collection[str] = ()) -> S:
    path = args.config or os.environ.get("LOOP_GUARD_CONFIG")
    values = _read_file(Path(path)) if path else {}
    for field in dataclasses.fields(cls):
        variable = "LOOP_GUARD_" + field.name.upper()
        if (given := getattr(args, field.name, None)) is not None:
            values[field.name] = from_text(
                field, _flag(field.name), " ".join(given) if isinstance(given, list) else str(given)
            )
        elif text := os.environ.get(variable):
            values[field.name] = from_text(field, variable, text)
    # One file can serve every command.
    wanted = {field.name for field in dataclasses.fields(cls)}.difference(ignore)
    return cls(**{name: value for name, value in values.items() if name in wanted})


@contextmanager
def proxy_extra() -> Iterator[None]:
    """Explain an import in the block that fails because the `proxy` extra is not installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise GuardError(
            f'the proxy needs {error.name}: in the project\'s folder, run pip install ".[proxy]"'
        ) from error


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise SettingsError(f"larger than the limit of {MAX_CONFIG_BYTES} bytes")
        return ProxySettings.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise SettingsError(f"{path}: {error}") from error
