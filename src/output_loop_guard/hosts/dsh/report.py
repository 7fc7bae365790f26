"""Trips in words for the user: the line on stderr, the row in the chat, and the answer to `/loop-guard`."""

from collections.abc import Sequence

from ...core.trip import Action, Trip
from ...settings import Settings
from .. import journal
from .orders import Shown

_DONE: dict[Action, str] = {
    "observe": "Noticed and left alone",
    "notice": "Told the agent to change course",
    "retry": "Cut a loop and asked again",
    "stop": "Cut a loop",
    "give-up": "Ended the turn",
}


def shown(trip: Trip) -> Shown:
    return Shown(line=str(trip), row=_sentence(trip))


def status(settings: Settings, count: int, recent: Sequence[Trip]) -> str:
    """The chat shows the first line, and the rest when the row is opened."""
    mode = "Dry run: loops are recorded, not cut." if settings.dry_run else "Guarding."
    trips = f"{count or 'No'} trip{'s' * (count != 1)} in this session since DSH opened it."
    path = journal.location(settings)
    return "\n".join(
        [
            f"{mode} {trips}",
            *map(_sentence, recent),
            f"Sensitivity is {settings.sensitivity}, and steps is {settings.steps}.",
            f"`loop-guard trips` lists the journal, {path}." if path else "The journal is off.",
        ]
    )


def _sentence(trip: Trip) -> str:
    return f"{_DONE[trip.action]}: {trip.description}."
