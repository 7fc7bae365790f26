"""How much repetition the model's input accounts for: what it contains, and what the prompt asks for."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Protocol

from .material import NUMBER, value_of, words
from .run import Run

MAX_ALLOWED_CHARS = 48_000
"""No input excuses more than this."""
MARGIN = 1.3
"""Models count badly, and reformat what they copy."""
NEAR_CHARS = 40
"""A number asks for copies only if it stands this near to what is copied."""
MAX_ITEM_CHARS = 600
"""A number buys copies of an item, not of a whole page."""
MAX_NUMBERS = 200

_AMOUNT = re.compile(rf"(?<![\w.#-])(?:\d{{1,3}}(?:,\d{{3}})+|hundred|thousand)|{NUMBER.pattern}")
# "Say it 200 times" does not quote what it asks for. Only for this are any words known.
_SAY_IT = re.compile(r"\b(?:repeat|write|say|print|output|copy)\b[^.!?\n]*$|[重写抄说念][^。\n]*$|を$")
_TIMES = re.compile(r" ?(?:times|copies|[遍次回])")
_SPELLED = {"hundred": 500, "thousand": 5000}  # with room for the word before: "three hundred"


class Inputs(Protocol):
    """What the model was given. It is read only once a loop is suspected."""

    @property
    def prompt(self) -> str:
        """What the human wrote. It can ask for repetition, or contain it."""

    @property
    def context(self) -> str:
        """Other input, such as tool results. It can only contain repetition."""


@dataclass(frozen=True, slots=True)
class GivenInputs:
    prompt: str
    context: str


def allowed_chars(run: Run, sample: str, inputs: Inputs, *, is_answer: bool) -> float:
    """How long `run`, which ends in `sample`, may go on."""
    allowed = _contained(sample, inputs)
    if is_answer and run.measure in ("cycle", "counter") and run.material != "layout":
        allowed = max(allowed, _asked(run, sample, inputs.prompt.lower()))
    return min(MARGIN * allowed, MAX_ALLOWED_CHARS)


def _contained(sample: str, inputs: Inputs) -> float:
    """How far the sample's rarer words would last if each use took one from the input."""
    tokens = Counter(words(sample))
    if 4 * sum(len(token) * uses for token, uses in tokens.items()) < len(sample):
        tokens = Counter({sample[:8]: sample.count(sample[:8])})
    lasts = sorted(
        (inputs.prompt.count(token) + inputs.context.count(token)) * len(sample) / uses
        for token, uses in tokens.most_common(12)
    )
    return lasts[len(lasts) // 3]


def _asked(run: Run, sample: str, prompt: str) -> float:
    """The largest amount in the prompt that is about this material, in characters."""
    item_chars = min(run.distinct_chars, MAX_ITEM_CHARS)
    vocabulary = {word.lower() for word in words(sample)[1:-1]}
    amounts = {
        match.span(): _SPELLED.get(match[0]) or value_of(match[0].replace(",", ""))
        for match, _ in zip(_AMOUNT.finditer(prompt), range(MAX_NUMBERS), strict=False)
    }
    last_row = ["", *sample.split("\n")][-2]
    asked = 0.0
    for (start, end), amount in amounts.items():
        reach = NEAR_CHARS + int(item_chars)
        near = prompt[max(0, start - reach) : end + reach]
        named = [word for word in vocabulary if word in near]
        if run.material == "data":  # "count to 5000", or "a 120 by 120 grid" if a row is that wide
            fits = run.measure == "counter" or len(NUMBER.findall(last_row)) in amounts.values()
        elif run.measure == "counter":  # "100 stub handlers"
            fits = any(len(word) > 3 or not word.isascii() for word in named)
        else:  # "write 'I will not talk' 500 times", but not "it ran 500 times" said again and again
            fits = len(named) == len(vocabulary) and prompt[start:end] not in sample
            fits |= bool(_TIMES.match(prompt, end) and _SAY_IT.search(prompt[max(0, start - 2 * NEAR_CHARS) : start]))
        if fits:
            asked = max(asked, amount * item_chars)
    return asked
