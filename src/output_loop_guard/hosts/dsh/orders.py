"""What the child tells the shim to do. The keys are those that `bundle/stream.js` and `bundle/index.js` read."""

from typing import TypedDict

from ...formats.dsh import Json


class Ask(TypedDict):
    """A request to send in place of the one that DSH built, or after it."""

    messages: list[Json]
    """Added to the conversation for this request alone."""
    changes: Json
    """Laid over the request's options."""
    waitMs: float


class Shown(TypedDict):
    """A trip in words."""

    line: str
    """For stderr."""
    row: str
    """For the chat."""


class Orders(TypedDict, total=False):
    """With no key set, the stream goes on as it is."""

    release: list[int]
    """The blocks whose `block-end`, which the shim has held back, DSH may now have."""
    chunks: list[Json]
    """Chunks for DSH."""
    ask: Ask
    """Close the connection, if one is open, and send this request."""
    done: bool
    """Close the connection, and end the call with `chunks`."""
    record: Json
    """A message to add to the history now, before the model's reply."""
    steer: Json
    """A message to add to the history after the model's reply. It makes the turn take another step."""
    trips: list[Shown]
