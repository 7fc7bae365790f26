"""What the next attempt is told: the healthy output so far, and the notice."""

from dataclasses import dataclass
from typing import Literal

from ..text import well_formed
from . import think
from .ladder import Rung
from .notices import notice_for

PLACEHOLDER = "…"
"""APIs reject an empty message."""
_REASONING_LABEL = "[My reasoning so far, which is no part of my answer:]\n"
"""Without it, the model would take its reasoning for an answer that it has begun."""


@dataclass(frozen=True, slots=True)
class Turn:
    """A message to add to the conversation."""

    role: Literal["assistant", "user"]
    text: str
    reasoning: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class FollowUp:
    reasoning: str
    """The healthy reasoning of all attempts."""
    text: str
    """The healthy visible text as the model wrote it, with any `<think>` tags."""
    calls: str
    """The calls that were finished or cut, as plain text."""
    notice: str
    rung: Rung
    thinks: bool
    """Whether the model has reasoned in this reply."""
    chinese: bool
    can_prefill: bool
    """Whether the model could simply extend `text`. It could not after a call, or with reasoning to carry over."""

    def turns(self, *, reasoning_passes: bool) -> list[Turn]:
        """The messages that ask again with the notice.

        `reasoning_passes`: the upstream shows the model the reasoning that is sent back. Most drop it, so there it is
        sent as a message of its own. The last assistant message is then still exactly the text that was kept.
        """
        inline, answer = think.split_think(self.text)
        reasoning = well_formed(self.reasoning + inline)
        text = well_formed("\n".join(filter(None, (answer, self.calls))))
        has_text = bool(text.strip())
        notice = Turn("user", self.notice)
        if reasoning_passes or not reasoning.strip():
            return [Turn("assistant", text if has_text else PLACEHOLDER, reasoning), notice]
        thought = Turn("assistant", _REASONING_LABEL + reasoning)
        if not has_text:
            return [thought, notice]
        go_on = Turn("user", notice_for("answer-now", chinese=self.chinese))
        return [thought, go_on, Turn("assistant", text), notice]

    def prefill(self) -> list[Turn]:
        """The message that the model extends. A token begins with its space, so a model cannot go on after one."""
        return [Turn("assistant", well_formed(self.text).rstrip())]
