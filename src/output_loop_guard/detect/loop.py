"""The detector's verdict."""

from dataclasses import dataclass
from typing import Literal, get_args

Channel = Literal["reasoning", "text", "tool"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)


@dataclass(frozen=True, kw_only=True, slots=True)
class Loop:
    """A loop in one stream. Offsets count code points from the first one fed."""

    signal: str
    """The rule that found it."""
    channel: Channel
    start: int
    """Where the first copy begins."""
    keep: int
    """Where the healthy text ends: `text[:keep]` holds all of it, and one copy at most."""
    seen_at: int
    """How much text it took to be sure."""
    period: int | None
    """The length of one copy, if the copies are exact."""
    copies: int | None
    """Whole copies between `start` and `seen_at`, if they are exact."""
    excerpt: str
    """A short piece of what repeats."""

    def describe(self) -> str:
        """One line that says what repeated, with the model's text escaped."""
        place = "tool arguments" if self.channel == "tool" else self.channel
        times = f" {self.copies} times" if self.copies else ""
        return f"the model repeated {self.excerpt!r}{times} in its {place} ({self.signal})"
