"""What every log reader produces."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..conversation import Role
from ..detect import Channel


@dataclass(slots=True)
class Output:
    """One block of model output."""

    channel: Channel
    text: str
    seconds_at: Callable[[int], float] | None = None
    """When the character at an offset arrived, if the log has timing."""


@dataclass(slots=True, kw_only=True)
class Step:
    """One model call."""

    outputs: list[Output] = field(default_factory=list)
    turn: int | None = None
    step: int | None = None
    model: str | None = None
    was_cut: bool = False
    """The live guard ended this call."""


@dataclass(slots=True)
class Input:
    """Text that the model was given. A new conversation starts with the role `None`."""

    role: Role | None
    text: str = ""


Item = Step | Input
