"""The exceptions that the guard raises.

GuardError
├── SettingsError     an unknown key or a bad value
└── OutputLoopError   a guarded iterator looped
"""

from __future__ import annotations

TYPE_CHECKING = False  # importing `typing` would slow every start of the command
if TYPE_CHECKING:
    from .detect import Loop


class GuardError(Exception):
    """A failure whose message is meant for the user."""


class SettingsError(GuardError, ValueError):
    """A setting is unknown or has a bad value. The message names it."""


class OutputLoopError(GuardError):
    """The model looped. `text` is the healthy text before the cut."""

    def __init__(self, loop: Loop, text: str) -> None:
        super().__init__(loop, text)
        self.loop = loop
        self.text = text

    def __str__(self) -> str:
        return f"output loop: {self.loop.describe()}"
