"""What a loop leaves of a reply, given what the client already has."""

from dataclasses import dataclass

from ..detect import Loop
from ..text import is_json
from .attempt import Attempt, Block
from .dialect import Dialect


@dataclass(frozen=True, kw_only=True)
class Cut:
    lengths: dict[Block, int]
    """Where blocks end for the client; -1 leaves one out."""
    document: bool
    """A JSON answer is dropped, and must be written afresh."""
    signed: bool
    """The reply has signed thinking."""
    final: bool
    """Asking again could not give the client one valid message."""
    delivers_calls: bool
    """The reply ends as a success, with the tool calls that were finished before the loop."""


def plan_cut(attempt: Attempt, looped: Block, loop: Loop, dialect: Dialect, *, signed: bool) -> Cut:
    blocks = attempt.blocks.values()
    calls = [block for block in blocks if block.channel == "tool"]
    finished = [call for call in calls if call is not looped and is_json(call.text or "{}")]
    document = [block for block in blocks if block.channel == "text" and dialect.wants_document]
    signed_blocks = [block for block in blocks if block.channel == "reasoning" and signed]
    dropped = [call for call in calls if call not in finished] + document
    # Sent text cannot be taken back, and what has been done must not be done twice.
    spoiled = any(block.sent >= 0 for block in dropped)
    bound = any(block.sent >= 0 for block in signed_blocks)
    return Cut(
        lengths={looped: looped.cut_offset(loop)} | dict.fromkeys(dropped, -1),
        document=bool(document),
        signed=bool(signed_blocks),
        final=bool(finished) or spoiled or bound or dialect.server_acted,
        delivers_calls=bool(finished) and not spoiled,
    )
