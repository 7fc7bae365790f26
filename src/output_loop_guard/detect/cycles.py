"""The measure of periodicity: text that ends in exact copies, or in copies whose numbers move by a fixed step."""

from collections.abc import Iterator

from .loop import Channel
from .material import NUMBER, SAMPLE_CHARS, density_of, mask, material_of, sample_of, unescape, value_of
from .run import Run

PROBE_CHARS = 8
"""The shortest ending that is looked for earlier in the text."""
FRAME_CHARS = 128
"""The ending that a counter must fill to be of any interest."""
MAX_TIC_CHARS = 16
BROKEN_STEP_COST = 8
"""A counter reaches back over a number that is out of step if this many before it are in step. Clocks wrap."""


def cycles(text: str, channel: Channel) -> Iterator[Run]:
    """Each exact cycle that `text` ends in, shortest period first."""
    for period, chars in _periods(text):
        copies = text[-period:] * (2 + SAMPLE_CHARS // period)
        unit = text[-period:]
        if channel == "tool":  # the end of the text may be the middle of an escape
            copies = unescape(copies)[6:-6]
            unit = copies[: copies.find(copies[: len(copies) // 2], 1)]
        material = material_of(sample_of(copies, len(copies), escaped=False))
        yield Run(
            measure="cycle",
            signal=_name(unit, channel),
            material=material,
            chars=chars,
            distinct_chars=period,
            density=density_of(copies[:SAMPLE_CHARS]) if material == "prose" else 1,
        )


def counters(text: str, channel: Channel) -> Iterator[Run]:
    """The cycle that `text` ends in once its numbers are masked, as far back as they move by a fixed step."""
    # Every item has the same words between its numbers, so most text is ruled out before it is masked.
    if text.count(max(NUMBER.split(text[-FRAME_CHARS:]), key=len)) < 3:
        return
    masked = mask(text)
    all_numbers: list[str] = []
    for period, chars in _periods(masked):
        stride = masked.count("0", -period)
        if not stride or chars < 4 * period:
            continue
        all_numbers = all_numbers or NUMBER.findall(text)
        numbers = all_numbers[-masked.count("0", -chars) :]
        if count := _in_step(numbers[:-1], stride):  # the last number may be unfinished
            span = chars if count == len(numbers) else count * period // stride
            chars = span + sum(len(number) - 1 for number in numbers[-masked.count("0", -span) :])
            items, material = span / period, material_of(sample_of(text, chars, escaped=channel == "tool"))
            yield Run(measure="counter", signal="counter", material=material, chars=chars, distinct_chars=chars / items)
            return


def _in_step(numbers: list[str], stride: int) -> int:
    """How many of the last `numbers` move by a fixed step from one item to the next. An item holds `stride`."""
    score = best = count = 0
    moving = False
    for at in range(len(numbers) - 1, 2 * stride - 1, -1):
        first, second, third = map(value_of, numbers[at - 2 * stride : at + 1 : stride])
        in_step = third - second == second - first
        moving = moving or (in_step and third != second)
        score += 1 if in_step else -BROKEN_STEP_COST
        if score > best and moving:
            best, count = score, len(numbers) - at + 2 * stride + 1
        elif score < best - 8 * BROKEN_STEP_COST or (not moving and len(numbers) - at > 4 * stride):
            break
    return count


def _name(unit: str, channel: Channel) -> str:
    if len(unit) == 1 or unit.isspace():
        return "char-run"
    if "\n" in unit:
        head, _, rest = unit.partition("\n")
        lines = [line for line in (rest + head).split("\n") if line.strip()]
        return "repeated-block" if len(lines) > 1 else "repeated-line"
    if channel == "reasoning" and len(unit) <= MAX_TIC_CHARS and unit.split() == [unit]:
        return "flat-tic"
    return "repeated-phrase"


def _periods(text: str) -> Iterator[tuple[int, int]]:
    """Yield the period and the length of each way that `text` ends in one and a half copies or more.

    Each search looks for a longer ending than the last one matched, so there are O(log n) of them.
    The text is reversed because only forward search is linear in the worst case.
    """
    back = text[::-1]
    period, probe = 0, PROBE_CHARS
    while (period := back.find(back[:probe], period + 1)) > 0:
        matched = _matched(back, period, probe)
        if 2 * matched >= period:
            yield period, period + matched
        probe = max(matched + 1, period // 2)


def _matched(text: str, shift: int, known: int) -> int:
    """The length of the common start of `text` and `text[shift:]`, which is at least `known`."""
    step = known
    while step:
        if text.startswith(text[known : known + step], shift + known):
            known += step
            step *= 2
        else:
            step //= 4 if step > 3 else 2
    return known
