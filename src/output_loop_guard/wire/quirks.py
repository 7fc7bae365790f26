"""What each upstream refuses or requires, as data. It is known from the address, the model or the server's name."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True, kw_only=True)
class Quirks:
    signed_thinking: bool = False
    """Its thinking is a summary, signed over the request: a notice that the client never stores breaks the replay."""
    prefill: bool = False
    """It continues a trailing assistant message. Others answer afresh, or with a 400."""
    penalty_window: str | None = None
    """The request field that says how many tokens its penalties count. Others count the whole reply."""
    refuses: frozenset[str] = frozenset()
    """Request fields that earn a 400."""


NO_QUIRKS = Quirks()
_SAMPLING = frozenset({"temperature", "frequency_penalty"})

# The first match in "address model server" wins.
_KNOWN = (
    # These serve their own models under any name, also Claude's.
    (r"\bllama\.cpp$", Quirks(prefill=True, penalty_window="repeat_last_n")),
    (r"^\S*\bdeepseek\.com ", NO_QUIRKS),
    (r"^\S*\banthropic\.com |^\S* \S*claude", Quirks(signed_thinking=True, refuses=_SAMPLING)),
    (r"^\S* (\S*/)?(o\d|gpt-[5-9]|kimi-k2\.)", Quirks(refuses=_SAMPLING)),
    (r"^\S* (\S*/)?(gemini|grok)", Quirks(refuses=frozenset({"frequency_penalty"}))),
    (r"^\S*\b(groq\.com|mistral\.ai|cerebras\.ai) ", Quirks(refuses=frozenset({"reasoning_content"}))),
)


def quirks_for(address: str, model: str, server: str) -> Quirks:
    return _match(f"{address} {model[:200]} {server[:200]}".lower())


@lru_cache
def _match(subject: str) -> Quirks:
    return next((quirks for pattern, quirks in _KNOWN if re.search(pattern, subject)), NO_QUIRKS)
