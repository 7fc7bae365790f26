"""Loop in, decision out: the budget, the patience, the notice and how to ask again. No I/O."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .conversation import Conversation
from .detect import Channel, Detector, Loop
from .detect.material import Material, material_of
from .notices import notice_for
from .settings import Settings

Action = Literal["observe", "retry", "stop", "give-up"]

STEPS_TO_EARN_BACK = 5
"""Healthy steps in a row that restore the budget, so that a long task survives scattered loops."""
PATIENCE_FACTOR = 8
"""How much longer the next attempt may repeat, when the model insists on the same answer or file."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Rung:
    """One way to ask again. A host applies the parts that it can, to that one request."""

    prefill: bool = False
    """Have the model continue its own healthy text, with no notice, where the upstream allows it."""
    min_temperature: float | None = None
    min_frequency_penalty: float | None = None
    penalty_tokens: int = 256
    """How far back the penalty counts, where the upstream can be told."""
    whole_reply_penalty: bool = False
    """Also send the penalty where it counts the whole reply, although a long one may then drift into nonsense."""
    less_thinking: bool = False
    """Lower the effort. Never turn thinking off: DeepSeek rejects a later step that has a gap in it."""

    def temperature(self, asked: object) -> float | None:
        """The temperature to send in place of `asked`, or `None` to leave it."""
        if self.min_temperature is None:
            return None
        if not isinstance(asked, int | float):
            return 1.0  # a local server may default to greedy, and this is the one value that every API takes
        return self.min_temperature if asked < self.min_temperature else None

    def frequency_penalty(self, asked: float | None, *, tools: bool, windowed: bool) -> float | None:
        """The penalty to send in place of `asked`, or `None` to leave it. With `tools` it would spoil a file.

        `windowed`: the upstream can be told to count `penalty_tokens` only.
        """
        if self.min_frequency_penalty is None or tools or not (windowed or self.whole_reply_penalty):
            return None
        return max(self.min_frequency_penalty, asked or 0)

    def effort(self, asked: object) -> str | None:
        """The reasoning effort to send in place of `asked`, or `None` to leave it."""
        return "low" if self.less_thinking and asked in ("medium", "high", "xhigh", "max") else None


LADDER = (
    Rung(min_temperature=1.0, min_frequency_penalty=0.5),
    Rung(prefill=True, min_temperature=1.0, min_frequency_penalty=0.5, whole_reply_penalty=True, less_thinking=True),
)
"""The first retry takes the first rung. The top rung is saved for the last of several retries."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Decision:
    """What a host does about a loop."""

    action: Action
    """`observe`: let it run (dry run). `retry`: cut, give the notice, ask again.
    `stop`: cut and leave the notice. `give-up`: cut and fail with `message`."""
    loop: Loop
    attempt: int
    """Which attempt looped, counted from 1."""
    notice: str
    rung: Rung

    @property
    def message(self) -> str:
        """The error text for a host that ends here."""
        attempts = f"{self.attempt} attempt" + "s" * (self.attempt > 1)
        return f"Output loop: {self.loop.describe()}. Stopped after {attempts}."


class Recovery:
    """The policy for one agent, or for one request through the proxy or the transport."""

    def __init__(self, settings: Settings, ladder: Sequence[Rung] = LADDER) -> None:
        self.settings = settings
        self._ladder = ladder
        self.reset()

    def reset(self) -> None:
        """Start afresh, as when the agent has finished a turn."""
        self._trips = 0
        self._healthy_steps = 0
        self._last_answer_loop: Loop | None = None
        self._patience = 1

    def human_spoke(self) -> None:
        """Restore the budget. With too few retries to earn patience in, the human's own retries earn it."""
        if self.settings.auto_continue and (self.settings.max_trips_per_turn in (None, *range(2, 101))):
            self.reset()
        self._trips = 0

    def healthy_step(self) -> None:
        """Count a model call that ended with no loop."""
        self._healthy_steps += 1
        if self._healthy_steps >= STEPS_TO_EARN_BACK:
            self.reset()

    def detector(self, channel: Channel, conversation: Conversation) -> Detector:
        """A detector for one block of the next attempt."""
        return Detector(
            channel,
            conversation,
            settings=self.settings,
            patience=1 if channel == "reasoning" else self._patience,
        )

    def trip(self, loop: Loop, conversation: Conversation, *, document: bool = False, final: bool = False) -> Decision:
        """Decide about `loop`, and charge it to the budget.

        `document`: the answer must be written afresh. `final`: the host cannot ask again.
        """
        attempt = self._trips + 1
        budget = 2 if self.settings.max_trips_per_turn is None else self.settings.max_trips_per_turn
        action: Action
        if self.settings.dry_run:
            action = "observe"
        else:
            if final:
                action = "stop"
            elif self.settings.auto_continue:
                action = "retry" if attempt <= budget else "give-up"
            else:  # something else may keep waking the agent, as goal mode does
                action = "stop" if attempt <= budget + 1 else "give-up"
            self._charge(loop)
        top = len(self._ladder) - 1
        rung = self._ladder[top if 1 < attempt >= budget else min(attempt - 1, max(top - 1, 0))]
        if document or loop.channel == "tool" or self._patience > 1 or material_of(loop.excerpt) is Material.DATA:
            # JSON and grids repeat their tokens by nature, and so does an answer that the model insists on.
            rung = dataclasses.replace(rung, min_frequency_penalty=None)
        elif loop.channel == "text":  # the rest of an answer is short, beside a train of thought and its answer
            rung = dataclasses.replace(rung, whole_reply_penalty=True)
        return Decision(
            action=action,
            loop=loop,
            attempt=attempt,
            notice=self.settings.notice
            or notice_for("document" if document else loop.channel, chinese=conversation.is_chinese),
            rung=rung,
        )

    def _charge(self, loop: Loop) -> None:
        self._trips += 1
        self._healthy_steps = 0
        if loop.channel == "reasoning":
            return
        if self._last_answer_loop and _same_material(self._last_answer_loop.excerpt, loop.excerpt):
            self._patience = min(self._patience * PATIENCE_FACTOR, PATIENCE_FACTOR**2)
        self._last_answer_loop = loop


def _same_material(one: str, other: str) -> bool:
    """Whether two excerpts are mostly alike, wherever in the cycle each begins and whatever it counts."""
    first, second = (_cyclic_grams(re.sub(r"\d+", "0", text)) for text in (one, other))
    return 2 * len(first & second) >= min(len(first), len(second))


def _cyclic_grams(unit: str) -> set[str]:
    cycle = unit * 3
    return {cycle[i : i + 3] for i in range(len(unit))}
