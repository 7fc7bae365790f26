"""What a scan did not read. Nothing is left out in silence: the summary lists all of it."""

from collections import Counter
from dataclasses import dataclass

from ..errors import GuardError


@dataclass(frozen=True, slots=True)
class Skip:
    """A reason to leave something out. It reads as "3 `noun`s `reason`"."""

    noun: str
    reason: str
    routine: bool = False
    """Scans of agents' logs meet this all the time and lose nothing by it, so `--json` does not mention it."""

    def describe(self, count: int) -> str:
        return f"{counted(count, self.noun)} {self.reason}"


Skips = Counter[Skip]

NO_OUTPUT_FILE = Skip("file", "with no model output")
UNREADABLE_FILE = Skip("file", "that could not be read")
PARTLY_READ_FILE = Skip("file", "in part, because of an error")
TORN_ROW = Skip("torn line", "at the end of a file")
NO_OUTPUT_ROW = Skip("row", "with no output, such as a failed request")
TOOL_FILE = Skip("file", "in a tool's home, other than session logs", routine=True)
REPLACED_LOG = Skip("DSH log", "that a newer version replaces", routine=True)
FORKED_STEP = Skip("step", "that a fork copied from another session", routine=True)
SIGNED_REASONING = Skip("block", "of Claude's signed reasoning", routine=True)


class NotALog(GuardError):
    """A file holds no model output in a form that scan knows."""

    def __init__(self, reason: str, *, harmless: bool = False) -> None:
        """`harmless` says that the file was read to its end, and holds no text that could be a loop."""
        super().__init__(f"not a log: {reason}")
        self.harmless = harmless


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
