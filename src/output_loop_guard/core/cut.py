"""What a loop leaves of an attempt, given what the user already has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from .attempt import Attempt, Finding
from .block import Block
from .documents import has_moved_on, unfinished_json
from .follow_up import FollowUp
from .trip import Trip

DROPPED = -1
"""The length of a block that a cut leaves out."""
_MAX_ROUNDING_CHARS = 200
"""How far past the sent text a cut may move to reach a clean place."""
_CLEAN_PLACES = (re.compile(r"\n+"), re.compile(r"[.!?] |[。！？]"), re.compile(r"\s+"))


class Outcome(Enum):
    CONTINUE = auto()
    """Ask again with `Cut.follow_up`. The next attempt is joined to what was kept."""
    RESTART = auto()
    """Nothing is kept. Ask again with the same messages."""
    DELIVER = auto()
    """End as a success: the first round of a flood of calls is delivered."""
    TRUNCATE = auto()
    """End as a reply that hit its token limit, which it did."""
    FAIL = auto()
    """End with `Cut.message`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Cut:
    """What a host does about a loop."""

    trip: Trip
    outcome: Outcome
    lengths: Mapping[Block, int]
    """How much of each of the attempt's blocks is kept."""
    follow_up: FollowUp
    """It is set whatever the outcome, so that a host which does not ask again can leave it in the history."""

    @property
    def message(self) -> str:
        attempts = f"{self.trip.attempt} attempt" + "s" * (self.trip.attempt > 1)
        return f"{self.trip.message} Stopped after {attempts}."


def kept_lengths(attempt: Attempt, finding: Finding) -> dict[Block, int]:
    """How much of each block should be kept. A length below `Block.sent` asks for what cannot be done."""
    lengths = {block: block.size for block in attempt.blocks.values()}
    if finding.flood:
        return lengths | dict.fromkeys(attempt.calls[finding.flood.keep :], DROPPED)
    looped = finding.block
    blocks = list(lengths)
    for position, block in enumerate(blocks):
        if block.kind == "tool":
            if block is looped or not block.is_finished_call:
                lengths[block] = DROPPED
        elif block.constrained and block.document_from is not None:
            lengths[block] = block.document_from or DROPPED
        elif block is looped:
            lengths[block] = _end_of_healthy_text(finding)
            # What follows a loop in a reply that came whole was written on top of it.
            lengths |= {later: DROPPED for later in blocks[position + 1 :] if later.sent < 0 and later.kind != "tool"}
    return lengths


def _end_of_healthy_text(finding: Finding) -> int:
    block, keep, period = finding.block, finding.keep, finding.loop.period
    if (start := block.document_from) is not None and start < keep and not has_moved_on(block.text[start:keep]):
        return start
    if block.channel == "text" and (start := unfinished_json(block.text[block.judged_from : keep])) is not None:
        return block.judged_from + start
    if block.sent <= keep:
        return keep
    # The user has some repeats already, so the text goes on to a place where the continuation fits.
    reach = min(block.size, block.sent + _MAX_ROUNDING_CHARS)
    if period and (same_place := block.sent + (keep - block.sent) % period) <= reach:
        return same_place
    places = (pattern.search(block.text, block.sent - 1, reach) for pattern in _CLEAN_PLACES)
    return next((place.end() for place in places if place), block.sent)
