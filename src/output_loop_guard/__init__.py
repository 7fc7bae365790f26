"""Cuts a language model's output loop, keeps the good work, and gets the agent going again."""

import importlib

TYPE_CHECKING = False  # importing `typing` would slow every start of the command
if TYPE_CHECKING:
    from .core.steps import StepDetector, Stuck
    from .core.transcript import Call, Step
    from .core.trip import Trip
    from .detect import Detector, Loop
    from .errors import GuardError, OutputLoopError, SettingsError
    from .hosts.dsh.patch import dsh_patch
    from .hosts.iterator import aguard, guard
    from .keywords import SettingsKeywords
    from .settings import Settings

__all__ = [
    "Call",
    "Detector",
    "GuardError",
    "Loop",
    "OutputLoopError",
    "Settings",
    "SettingsError",
    "SettingsKeywords",
    "Step",
    "StepDetector",
    "Stuck",
    "Trip",
    "aguard",
    "dsh_patch",
    "guard",
]

# Names load on first use, so that importing the package loads no HTTP library.
_HOMES = {
    ".core.steps": ("StepDetector", "Stuck"),
    ".core.transcript": ("Call", "Step"),
    ".core.trip": ("Trip",),
    ".detect": ("Detector", "Loop"),
    ".errors": ("GuardError", "OutputLoopError", "SettingsError"),
    ".hosts.dsh.patch": ("dsh_patch",),
    ".hosts.iterator": ("aguard", "guard"),
    ".keywords": ("SettingsKeywords",),
    ".settings": ("Settings",),
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("output-loop-guard")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
