"""Every setting, declared once. Flags, variables, files, DSH rows, typed keywords and the reference derive from it.

A threshold whose default is `None` is calibrated by the detector. Once set, it is taken literally.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from .errors import SettingsError


class Kind(NamedTuple):
    """The values that a setting accepts."""

    expected: str
    accepts: Callable[[Any], bool]
    from_text: Callable[[str], object]


def whole(low: int, high: int) -> Kind:
    return Kind(f"a whole number from {low} to {high}", lambda v: type(v) is int and low <= v <= high, int)


def number(low: float, high: float) -> Kind:
    return Kind(f"a number from {low} to {high}", lambda v: type(v) in (int, float) and low <= v <= high, float)


def choice(*options: str) -> Kind:
    return Kind("one of " + ", ".join(options), lambda v: v in options, str)


_SWITCH_WORDS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
SWITCH = Kind("true or false", lambda v: type(v) is bool, lambda text: _SWITCH_WORDS.get(text.lower(), text))
TEXT = Kind("non-empty text", lambda v: isinstance(v, str) and bool(v.strip()), str)
_COUNT = whole(2, 100_000)
_SHARE = number(0.0, 1.0)
MIB = 1 << 20
BYTES = whole(1024, 4096 * MIB)


def setting(default: object, kind: Kind, help: str) -> Any:
    """Declare a field of `Settings` or of a subclass."""
    return dataclasses.field(default=default, metadata={"kind": kind, "help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every host shares. A host with settings of its own declares them in a subclass."""

    enabled: bool = setting(True, SWITCH, "false attaches nothing")
    dry_run: bool = setting(False, SWITCH, "detect and record, never act")
    sensitivity: Literal["cautious", "default", "eager"] = setting(
        "default", choice("cautious", "default", "eager"), "trades loops caught against false trips"
    )
    auto_continue: bool = setting(True, SWITCH, "false cuts the loop and leaves the notice, but does not ask again")
    max_trips_per_turn: int | None = setting(
        None, whole(0, 100), "automatic continuations allowed; unset, 2, and a step that makes progress restores them"
    )
    steps: Literal["stop", "notice", "off"] = setting(
        "stop", choice("stop", "notice", "off"), "how far the guard goes when an agent is stuck across steps"
    )
    max_reasoning_chars: int | None = setting(
        None, whole(1, 100_000_000), "past this much reasoning, keep it and ask for the answer or the next action"
    )
    thinking: Literal["auto", "raw", "signed"] = setting(
        "auto",
        choice("auto", "raw", "signed"),
        "raw reasoning is judged, signed is not; auto goes by host and signature",
    )
    notice: str | None = setting(None, TEXT, "what the model is told after a cut, in place of the built-in notice")
    journal: str | None = setting(None, TEXT, "the file that records trips, or off; unset, in the user's state folder")
    verbose: bool = setting(False, SWITCH, "more logging")

    give_up: Literal["error", "notice", "truncate"] = setting(
        "error",
        choice("error", "notice", "truncate"),
        "with the budget spent: fail, end with a visible notice, or end as a reply that was cut off",
    )
    stream_upstream: Literal["auto", "always", "never"] = setting(
        "auto",
        choice("auto", "always", "never"),
        "whether a request for a whole reply is sent as a stream, so that a loop is cut early",
    )
    max_held_bytes: int = setting(32 * MIB, BYTES, "events held for one reply; past this they are released")
    max_event_bytes: int = setting(64 * MIB, BYTES, "one upstream event; past this the reply fails")

    window_chars: int = setting(1200, whole(16, 40_000), "the window of dominant-gram and flat-tic")
    check_every_chars: int | None = setting(None, whole(1, 40_000), "how often suspect text is inspected")
    min_period_repeats: int | None = setting(None, _COUNT, "copies that a block of lines needs")
    single_line_min_repeats: int | None = setting(None, _COUNT, "copies of one line, in reasoning")
    single_line_text_min_repeats: int | None = setting(
        None, whole(0, 100_000), "copies of one line, in visible text; 0 is off"
    )
    use_dominant_gram: bool = setting(True, SWITCH, "false turns dominant-gram off")
    dominant_gram_coverage: float | None = setting(None, _SHARE, "share of the window that the gram must fill")
    dominant_gram_min_count: int | None = setting(None, _COUNT, "copies of the gram in the window")
    use_flat_tic: bool = setting(True, SWITCH, "false turns flat-tic off")
    tic_min_count: int | None = setting(None, _COUNT, "copies of the tic in the window")
    tic_min_coverage: float | None = setting(None, _SHARE, "share of the window that the tic must fill")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check(field, field.name, getattr(self, field.name))

    def changed(self, keywords: Mapping[str, object]) -> Self:
        """These settings with `keywords` laid over them, as each entry point of the library takes both."""
        return dataclasses.replace(self, **self.checked(keywords)) if keywords else self

    @classmethod
    def from_mapping(cls, values: Mapping[Any, object]) -> Self:
        """Build from a DSH row or a file, with keys in camelCase, snake_case or kebab-case."""
        return cls(**cls.checked(values))

    @classmethod
    def checked(cls, values: Mapping[Any, object]) -> dict[str, Any]:
        """Check `values` and key them by field name. A null leaves its setting unset."""
        if not isinstance(values, Mapping):
            raise SettingsError(f"settings must be keys with values, not {values!r}")
        fields = {field.name: field for field in dataclasses.fields(cls)}
        spelled: dict[str, object] = {}
        result = {}
        for key, value in values.items():
            name = re.sub("(?<=[a-z])(?=[A-Z])|-", "_", str(key)).lower()
            if name not in fields:
                import difflib

                hint = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, fields, 1))
                raise SettingsError(f"unknown setting {key!r}{hint}")
            if name in spelled:
                raise SettingsError(f"{spelled[name]!r} and {key!r} are the same setting; keep one")
            spelled[name] = key
            if value is not None:
                _check(fields[name], key, value)
                result[name] = value
        return result


def from_text(field: dataclasses.Field[Any], source: str, text: str) -> object:
    """Read a setting from a flag or a variable, which an error names as `source`."""
    try:
        value = field.metadata["kind"].from_text(text)
    except ValueError:
        value = text
    _check(field, source, value)
    return value


def _check(field: dataclasses.Field[Any], source: str, value: object) -> None:
    kind: Kind = field.metadata["kind"]
    if not (value is None and field.default is None) and not kind.accepts(value):
        raise SettingsError(f"{source} must be {kind.expected}, not {value!r}")


DEFAULTS = Settings()
