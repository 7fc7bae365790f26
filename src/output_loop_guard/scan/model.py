"""What every reader produces: the transcript's entries, with the model's outputs grouped by call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..core.part import Ending
from ..core.transcript import Aside, Human, Output, ToolResult


@dataclass(slots=True, kw_only=True)
class Place:
    """Where a model call is in its file."""

    turn: int | None = None
    step: int | None = None
    model: str | None = None
    row: int | None = None
    """In a file of results, the number of the row, counted from 1."""
    id: str | int | None = None
    """The row's own id."""
    field: str | None = None
    """The field of the row that held the output."""


@dataclass(slots=True)
class ModelCall:
    """All that the model wrote in answer to one request."""

    place: Place
    outputs: list[Output] = field(default_factory=list)
    ending: Ending = "done"
    alone: bool = False
    """It is no step of an agent, but a result, one sample of several, or an attempt that failed and was made again."""
    was_cut: bool = False
    """The live guard cut it."""
    is_recovery: bool = False
    """It is what the live guard delivered after a cut, so it has been judged already."""
    clocks: Sequence[Callable[[int], float] | None] = ()
    """If the log has timing: for each output, the second at which the character at an offset arrived."""
    fingerprint: int | None = None
    """The same in each session that holds a copy of this call, as forks do."""


class NewConversation:
    """What follows has nothing to do with what came before."""


class GuardActed:
    """The live guard told the agent here that it was stuck, or ended its turn."""


Item = ModelCall | Human | Aside | ToolResult | NewConversation | GuardActed


@dataclass(slots=True)
class Session:
    """What an agent's log says about itself. A file of results says none of this."""

    id: str | None = None
    title: str | None = None
    began: datetime | None = None
    families: list[str] = field(default_factory=list)
    """Sessions that share one of these names may hold copies of each other's calls."""
