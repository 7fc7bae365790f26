"""Reads other programs' configuration files. Nothing here writes one."""

import io
import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import dotenv
import pyjson5
import yaml

from .command import Place

MAX_FILE_BYTES = 64 << 20
"""Far above the largest real file, Claude Code's `.claude.json`, which can reach tens of megabytes."""


@dataclass(frozen=True)
class Syntax:
    name: str
    parse: Callable[[str], object]


JSON = Syntax("JSON", json.loads)
JSONC = Syntax("JSON", pyjson5.decode)
TOML = Syntax("TOML", tomllib.loads)
YAML = Syntax("YAML", yaml.safe_load)
DOTENV = Syntax("text", lambda text: dotenv.dotenv_values(stream=io.StringIO(text), interpolate=False))


@dataclass(frozen=True)
class Config:
    """The settings in one file. A missing file has none."""

    where: str
    table: Mapping[str, Any] = field(default_factory=dict)
    certain: bool = True
    unreadable: bool = False

    @classmethod
    def read(cls, path: Path, syntax: Syntax, *, certain: bool = True) -> Self:
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):  # A virtual environment is often named `.env`.
                return cls(str(path))
            if not stat.S_ISREG(status.st_mode):  # Reading a pipe would take its contents away from the command.
                return cls._failed(path, "is not a regular file")
            if status.st_size > MAX_FILE_BYTES:
                return cls._failed(path, f"is larger than {MAX_FILE_BYTES >> 20} MiB")
            text = path.read_text(encoding="utf-8-sig")
        except (FileNotFoundError, NotADirectoryError):
            return cls(str(path))
        except OSError as error:
            return cls._failed(path, f"cannot be read: {error.strerror}")
        except UnicodeDecodeError:
            return cls._failed(path, "is not UTF-8 text")
        return cls.parse(str(path), text, syntax, certain=certain)

    @classmethod
    def parse(cls, where: str, text: str, syntax: Syntax, *, certain: bool = True) -> Self:
        try:
            table = syntax.parse(text) if text.strip() else None
        except (ValueError, RecursionError, yaml.YAMLError, pyjson5.Json5Exception):
            # The parser's own message is not shown, because it may quote a key.
            return cls._failed(where, f"is not valid {syntax.name}")
        if table is not None and not isinstance(table, Mapping):
            return cls._failed(where, "does not hold keys with values")
        return cls(where, table or {}, certain)

    @classmethod
    def _failed(cls, where: object, problem: str) -> Self:
        return cls(f"{where} {problem}", unreadable=True)

    def key(self, *keys: str) -> Place:
        value: Any = self.table
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return Place(self.where, value, self.certain, unreadable=self.unreadable)

    def section(self, *keys: str) -> Mapping[str, Any]:
        value = self.key(*keys).value
        return value if isinstance(value, Mapping) else {}


def expanded(place: Place, reference: str, variables: Mapping[str, str]) -> Place:
    """Fill in the variables that a value refers to. The first group of the pattern `reference` is the name."""
    if not isinstance(place.value, str):
        return place
    return replace(place, value=re.sub(reference, lambda match: variables.get(match[1], match[0]), place.value))


def upward(folder: Path) -> Iterator[Path]:
    """A folder and those that contain it, nearest first."""
    yield folder
    yield from folder.parents


def git_root(folder: Path) -> Path | None:
    return next((parent for parent in upward(folder) if os.path.exists(parent / ".git")), None)


def named_paths(folder: Path, words: tuple[str, ...]) -> list[Path]:
    """The files and folders that exist among a command's words."""
    paths = (folder / word.rpartition("=")[2] for word in words if word.rpartition("=")[2])
    return [path.resolve() for path in paths if os.path.exists(path)]
