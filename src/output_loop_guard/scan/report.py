"""What the scan of one file found."""

import dataclasses
from array import array
from dataclasses import dataclass, field
from typing import Literal

from ..detect import Loop
from .model import Place, Session
from .skips import Skips


@dataclass(frozen=True, kw_only=True, slots=True)
class Found:
    """One loop: within a block, a flood of calls within a reply, or an agent that is stuck across steps."""

    kind: Literal["block", "flood", "stuck"]
    place: Place
    loop: Loop
    length: int = 0
    """Of the block that looped."""
    wasted_chars: int
    """All that follows the healthy output."""
    saved_chars: int
    """What the model went on to write after the guard would have acted."""
    saved_seconds: float | None = None
    saved_steps: int = 0
    saved_calls: int = 0
    """The tool calls of a flood that would not have run."""
    level: Literal["notice", "stop"] | None = None
    """How far the guard would have gone with a stuck agent."""
    already_cut: bool
    fingerprint: int | None = None
    picture: str = ""
    """The loop as the page draws it."""


@dataclass(slots=True)
class Calls:
    """The calls of one model in one file."""

    count: int = 0
    chars: int = 0
    fingerprints: "array[int]" = field(default_factory=lambda: array("q"))
    """Of those calls that a fork could have copied."""
    sizes: "array[int]" = field(default_factory=lambda: array("q"))
    """The characters of the call with each fingerprint."""


@dataclass(kw_only=True)
class Report:
    file: str
    session: Session = field(default_factory=Session)
    loops: list[Found] = field(default_factory=list)
    calls: dict[str | None, Calls] = field(default_factory=dict)
    """By model."""
    fields: set[str] = field(default_factory=set)
    """The fields in which output was found."""
    skipped: Skips = field(default_factory=Skips)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    passed_over: Literal["harmless", "unread"] | None = None
    """Set for a file in a folder that is no log, which `error` explains. An `unread` one could still hold a loop."""

    def as_json(self, found: Found) -> dict[str, object]:
        session, began = self.session, self.session.began
        inner = ("place", "loop", "fingerprint", "picture")
        return (
            {"file": self.file, "session": session.id, "title": session.title}
            | {"date": began and began.isoformat(timespec="seconds")}
            | dataclasses.asdict(found.place)
            | {name: getattr(found, name) for name in Found.__slots__ if name not in inner}
            | dataclasses.asdict(found.loop)
        )
