"""A reader for each JSON Lines format. The first that claims a row reads the whole file."""

from .base import Reader
from .chat import ChatReader
from .claude_code import ClaudeCodeReader
from .codex import CodexReader
from .dsh import DshReader

TOOL_READERS: tuple[type[Reader], ...] = (DshReader, CodexReader, ClaudeCodeReader)
READERS: tuple[type[Reader], ...] = (*TOOL_READERS, ChatReader)
