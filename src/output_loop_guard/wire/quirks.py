"""What each upstream refuses, ignores or requires, as data. It is known from the address, the model or the server."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..core.ladder import DEEPSEEK_LEVERS, Levers
from ..formats.body import Path

_NO_SAMPLING = Levers(temperature=False, penalty=False)


@dataclass(frozen=True, kw_only=True)
class Quirks:
    levers: Levers = Levers()  # noqa: RUF009 (it is frozen)
    signed: bool | None = None
    """Whether it signs its reasoning. `None` leaves that to the signatures that are seen."""
    prefill: bool = False
    """It continues a trailing assistant message. Others answer afresh, or with a 400."""
    reasoning_field: Literal["dropped", "passed-with-tools", "refused"] = "dropped"
    """What becomes of the reasoning in an assistant's turn that we add. Many chat templates drop it."""
    effort_field: Path | None = None
    """Where it takes the effort, if not in the API's usual place."""
    streams_faithfully: bool = False
    """Its stream holds all that its whole reply would, so that one can be rebuilt from the other."""


_OPEN_SERVER = Levers(penalty_window=True, unset_effort=False)

# The first match in "address model server" wins.
_KNOWN = (
    # These serve their own models under any name, also Claude's.
    (r"\b(llama\.cpp|ollama)$", Quirks(levers=_OPEN_SERVER, signed=False, prefill=True, streams_faithfully=True)),
    (
        r"^(\S*\.)?deepseek\.com ",
        Quirks(levers=DEEPSEEK_LEVERS, signed=False, reasoning_field="passed-with-tools", streams_faithfully=True),
    ),
    (
        r"^(\S*\.)?anthropic\.com |^(bedrock|aws-external-anthropic)\S* \S*claude",
        Quirks(levers=_NO_SAMPLING, signed=True),
    ),
    (r"^\S*aiplatform\.googleapis\.com \S*claude", Quirks(levers=_NO_SAMPLING, signed=True)),
    (r"^(\S*\.)?openrouter\.ai ", Quirks(effort_field=("reasoning", "effort"))),
    (r"^\S* (\S*/)?(o\d|gpt-[5-9]|kimi-k2\.)", Quirks(levers=_NO_SAMPLING)),
    (r"^\S* (\S*/)?(gemini|grok)|^\S*googleapis\.com ", Quirks(levers=Levers(penalty=False))),
    (r"^(\S*\.)?(groq\.com|mistral\.ai|cerebras\.ai) ", Quirks(reasoning_field="refused")),
)


def quirks_for(address: str, model: str, server: str) -> Quirks:
    return _match(f"{address} {'_'.join(model[:200].split())} {server[:200]}".lower())


@lru_cache
def _match(subject: str) -> Quirks:
    return next((quirks for pattern, quirks in _KNOWN if re.search(pattern, subject)), Quirks())
