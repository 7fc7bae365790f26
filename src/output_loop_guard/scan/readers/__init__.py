"""A reader for each kind of log. The first that claims one of a file's first rows reads the whole file."""

from .base import Reader
from .claude_code import ClaudeCodeReader
from .codex import CodexReader
from .dsh import DshReader
from .results import ResultsReader

AGENT_READERS = (DshReader, CodexReader, ClaudeCodeReader)

__all__ = ["AGENT_READERS", "Reader", "ResultsReader"]
