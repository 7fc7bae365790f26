"""`counter`: an exact cycle but for numbers that count. Rows of real data do not count, so they pass."""

import re

from .evidence import Finding, Tail
from .loop import Channel
from .material import SAMPLE_CHARS, Material, material_of, weight
from .numerals import HAN_NUMERALS, value_of
from .periods import periods

MAX_ITEM_CHARS = 2000
MIN_ITEMS = 5
MIN_STRETCH_CHARS = 500
"""No counter trips much sooner, and most stale stretches are shorter."""
SENTENCE_CHARS = 48
NUMBERED_CHARS = {"reasoning": 1200, "text": 1100, "tool": 4000}
"""One whole sentence, said again under each new list number."""
TEMPLATE_CHARS = {"reasoning": 2600, "text": 2600, "tool": 12_000}
"""A number that moves inside a sentence changes its meaning, so some dozens make sense."""
ENUMERATION_ITEMS = 160
"""Short sentences under moving numbers are how a model works through cases."""
TABLE_CHARS = {"reasoning": 16_000, "text": 16_000, "tool": 32_000}
"""Code, rows and bare numbers: stubs, fixtures and counting to 2,000 are tasks that people set."""

_LIST_NUMBER = re.compile(r"\n[\s#*(（-]*(?:[A-Za-z]+ )?\Z")
_DIGITS = "0123456789" + HAN_NUMERALS
_NUMBER = re.compile(f"([{_DIGITS}][{_DIGITS}]{{0,14}})")


class Counters:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._open: Finding | None = None
        self._end = 0

    def inspect(self, tail: Tail) -> Finding | None:
        if tail.stale_chars < MIN_STRETCH_CHARS:
            return None
        text = tail.last(min(tail.stale_chars + 512, MIN_ITEMS * MAX_ITEM_CHARS // 2))
        known, known_end = self._open, self._end
        self._open, self._end = None, tail.end
        if not _may_count(text):
            return None
        parts = _NUMBER.split(text.rstrip(_DIGITS))  # the last number may be unfinished
        if len(parts) < 2 * MIN_ITEMS:
            return None
        frame = "0".join(parts[::2])
        numbers = parts[1::2]
        for period, length in periods(frame, MAX_ITEM_CHARS):
            slots = frame.count("0", -period)
            items, moving = _counting_items(numbers, slots, length // period)
            if items < 3 or not moving:
                continue
            first = len(numbers) - items * slots + slots - moving[-1]  # the first number that moves
            at = sum(map(len, parts[: 2 * first + 1]))
            if known and tail.end - len(text) + at < known_end:
                self._open = known
            else:
                item_chars = sum(map(len, numbers[first : first + slots])) + period - slots
                in_list = all(_LIST_NUMBER.search(parts[-2 * slot - 1][-24:]) for slot in moving)
                self._open = self._judge(text, at, tail.end - len(text), item_chars, in_list, len(moving))
            self._open.amount = tail.end - self._open.start
            break
        return self._open

    def _judge(self, text: str, at: int, offset: int, item_chars: int, in_list: bool, moving: int) -> Finding:
        item = text[at : at + item_chars]
        sample = item * (1 + SAMPLE_CHARS // item_chars)
        material = material_of(sample)
        script = len(sample) / weight(sample)
        need: float = TABLE_CHARS[self._channel]
        if in_list and material is not Material.DATA and item_chars >= SENTENCE_CHARS * script:
            need = (NUMBERED_CHARS if material is Material.PROSE else TEMPLATE_CHARS)[self._channel] * script
        elif material is Material.PROSE:
            short = item_chars < SENTENCE_CHARS * script or moving > 1
            need = min(need, max(TEMPLATE_CHARS[self._channel] * script, short * ENUMERATION_ITEMS * item_chars))
        return Finding(
            signal="counter",
            start=offset + at,
            keep=offset + at + (item.rfind("\n") + 1 or item_chars),
            amount=0,
            need=max(need, MIN_ITEMS * item_chars),
            material=material,
            item_chars=item_chars,
        )


def _may_count(text: str) -> bool:
    """A quick test: `text` has numbers, and without them it ends in three copies of something."""
    if not text.isascii() and any(map(text.__contains__, HAN_NUMERALS)):
        words = _NUMBER.sub("", text)
    else:
        words = text.encode(errors="replace").translate(None, b"0123456789").decode()
    return len(words) < len(text) and any(length >= 3 * period for period, length in periods(words, MAX_ITEM_CHARS))


def _counting_items(numbers: list[str], slots: int, items: int) -> tuple[int, list[int]]:
    """How many of the last `items` have every number fixed or moving by a fixed step, and which slots move.

    Slots count from the end, from 1.
    """
    moving = []
    for slot in range(1, slots + 1):
        column = numbers[-slot::-slots][:items]
        items = len(column)
        if items < 3:
            break
        if column.count(column[0]) < items:
            last, step = value_of(column[0]), value_of(column[0]) - value_of(column[1])
            items = next((i for i, value in enumerate(column) if value_of(value) != last - i * step), items)
            if step:
                moving.append(slot)
    return items, moving
