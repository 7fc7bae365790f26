"""A JSON body. Only what is read gets parsed, and what is not changed keeps its bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from .jsonio import Json, dumps, parse, section

MAX_ITEMS_READ = 2000
"""How far back a conversation is read."""

Path = tuple[str, ...]
"""The keys that lead to a field, such as `("output_config", "effort")`."""
Changes = dict[Path, object]
"""New values for fields. `None` removes one, and `Appended` extends a list."""

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


@dataclass(frozen=True, slots=True)
class Appended:
    items: Sequence[object]
    replaces_last: bool = False


class Body:
    def __init__(self, raw: bytes | bytearray) -> None:
        """Raises `ValueError` unless `raw` is an object."""
        self._lists: dict[str, list[msgspec.Raw]] = {}
        try:
            self._fields = _FIELDS.decode(raw)
        except (ValueError, RecursionError):
            # A lone surrogate, as JavaScript clients send when they cut a string, needs the slower parser.
            value = parse(raw)
            if not isinstance(value, dict):
                raise ValueError("the body is not a JSON object") from None
            self._fields = {key: _raw(item) for key, item in value.items()}
            self._lists = {key: list(map(_raw, item)) for key, item in value.items() if isinstance(item, list)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def get(self, key: str, *inner: str) -> Any:
        """The value at a path, or `None`."""
        value = parse(self._fields[key]) if key in self._fields else None
        for name in inner:
            value = section(value).get(name)
        return value

    def has_items(self, key: str) -> bool:
        """Whether `key` is a list with something in it."""
        return bool(self._items(key))

    def newest(self, key: str) -> Iterator[Json]:
        """The objects in the list `key`, last first."""
        for raw in reversed(self._items(key)[-MAX_ITEMS_READ:]):
            if isinstance(item := parse(raw), dict):
                yield item

    def parsed_but(self, key: str, bulky: frozenset[str]) -> Json:
        """The whole body, with the `bulky` fields of the objects in the list `key` left as raw JSON."""
        try:
            items = msgspec.json.decode(self._fields.get(key, b""), type=list[dict[str, msgspec.Raw]])
        except ValueError:
            return {name: parse(raw) for name, raw in self._fields.items()}
        parsed = [{name: raw if name in bulky else parse(raw) for name, raw in item.items()} for item in items]
        return {name: parsed if name == key else parse(raw) for name, raw in self._fields.items()}

    def changed(self, changes: Mapping[Path, object]) -> bytes:
        fields: dict[str, object] = dict(self._fields)
        for (key, *inner), value in changes.items():
            if isinstance(value, Appended):
                fields[key] = self._items(key)[: -1 if value.replaces_last else None] + list(map(_raw, value.items))
            elif value is None and not inner:
                fields.pop(key, None)
            else:
                old = fields.get(key) if inner else None
                fields[key] = _raw(_with(parse(old) if isinstance(old, msgspec.Raw) else None, inner, value))
        return msgspec.json.encode(fields)

    def _items(self, key: str) -> list[msgspec.Raw]:
        if key not in self._lists:
            try:
                self._lists[key] = _ITEMS.decode(self._fields.get(key, b"[]"))
            except ValueError:
                self._lists[key] = []
        return self._lists[key]


def _with(old: object, path: Sequence[str], value: object) -> object:
    if not path:
        return value
    key, *rest = path
    changed = section(old) | {key: _with(section(old).get(key), rest, value)}
    return {name: item for name, item in changed.items() if item is not None or name != key}


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(dumps(value))
