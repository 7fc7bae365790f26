"""The settings that the proxy and the transport add."""

from dataclasses import dataclass
from typing import Literal

from ..settings import Settings, choice, setting, whole

MIB = 1 << 20
BYTES = whole(1024, 4096 * MIB)


@dataclass(frozen=True, kw_only=True)
class WireSettings(Settings):
    give_up: Literal["error", "notice"] = setting(
        "error", choice("error", "notice"), "with the budget spent, fail or (for a chat UI) end with a visible notice"
    )
    thinking: Literal["auto", "raw", "signed"] = setting(
        "auto", choice("auto", "raw", "signed"), "raw thinking is judged, signed is not; auto takes Claude's as signed"
    )
    max_held_bytes: int = setting(32 * MIB, BYTES, "events held for one reply; past this they are released")
    max_event_bytes: int = setting(64 * MIB, BYTES, "one upstream event; past this the reply fails")
