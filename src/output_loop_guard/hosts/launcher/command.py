"""A command that is about to run, and the places in its arguments and variables where a setting can stand."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Place:
    """One place where a program looks for a setting, and what stands there now."""

    where: str
    """How to name the place to the user."""
    value: Any = None
    certain: bool = True
    """False if we cannot tell whether the program heeds this place, as with a file in a folder that it may distrust."""
    write: "Callable[[Command, str], Command] | None" = None
    """Gives the command another value here. Only arguments and variables can be written, never a file."""
    unreadable: bool = False


@dataclass(frozen=True)
class _Given:
    """Where an option's value stands: at `index`, after `prefix` if it is joined to the option's name."""

    index: int
    prefix: str
    value: str


@dataclass(frozen=True)
class Command:
    program: tuple[str, ...]
    """The words that start the program, such as `codex` or `npx @openai/codex`."""
    arguments: tuple[str, ...]
    variables: Mapping[str, str]
    folder: Path

    @property
    def home(self) -> Path:
        return Path(self.variables.get("HOME") or Path.home())

    def path_in(self, variable: str, default: Path) -> Path:
        """The path that a variable names, if it is set."""
        return self.folder / (self.variables.get(variable) or default)

    def with_variable(self, name: str, value: str) -> Self:
        return replace(self, variables={**self.variables, name: value})

    def variable(self, name: str) -> Place:
        return Place(name, self.variables.get(name), write=lambda command, url: command.with_variable(name, url))

    def word(self, *words: str) -> Place:
        """A switch or a subcommand, which is set if any of `words` is among the arguments."""
        found = next((word for word in self._options() if word.partition("=")[0] in words), None)
        return Place((found or words[0]).partition("=")[0], found is not None or None)

    def option(self, *names: str) -> Place:
        """An option that takes a value. If it is given twice, the last one counts."""

        def write(command: Command, value: str) -> Command:
            arguments = list(command.arguments)
            if given := list(command._given(names)):
                arguments[given[-1].index] = given[-1].prefix + value
            else:
                arguments[:0] = names[0], value
            return replace(command, arguments=tuple(arguments))

        values = self.option_values(*names)
        return Place(names[0], values[-1] if values else None, write=write)

    def assignment(self, names: Sequence[str], key: str) -> Place:
        """One key of an option that takes `KEY=VALUE` and may be repeated. Ours follows the user's, and so wins."""

        def write(command: Command, value: str) -> Command:
            at = max((given.index + 1 for given in command._given(names)), default=0)
            arguments = (*command.arguments[:at], names[0], f"{key}={value}", *command.arguments[at:])
            return replace(command, arguments=arguments)

        return Place(f"{names[0]} {key}", assigned(self.option_values(*names)).get(key), write=write)

    def option_values(self, *names: str) -> list[str]:
        return [given.value for given in self._given(names)]

    def _options(self) -> tuple[str, ...]:
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments

    def _given(self, names: Sequence[str]) -> Iterator[_Given]:
        words = self._options()
        for index, word in enumerate(words):
            for name in names:
                if word == name:
                    if index + 1 < len(words):
                        yield _Given(index + 1, "", words[index + 1])
                elif word.startswith(name + "="):
                    yield _Given(index, name + "=", word.removeprefix(name + "="))
                elif len(name) == 2 and word.startswith(name):  # A short option may be joined to its value.
                    yield _Given(index, name, word.removeprefix(name))


def first_value(places: Iterable[Place]) -> Any:
    return next((place.value for place in places if place.value is not None), None)


def assigned(entries: Iterable[str]) -> dict[str, str]:
    """Read a list of `KEY=VALUE`."""
    return {key.strip(): value.strip() for key, _, value in (entry.partition("=") for entry in entries)}


def with_nested(table: object, keys: Sequence[str], value: object) -> Any:
    """A copy of a table with `value` under the nested `keys`."""
    if not keys:
        return value
    old = table if isinstance(table, Mapping) else {}
    return {**old, keys[0]: with_nested(old.get(keys[0]), keys[1:], value)}
