"""What a reply is made of, apart from any API's format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..detect import Channel
from .transcript import Output

Kind = Channel | Literal["other"]
"""An `other` block is one that the guard does not read, such as an image or a server-side tool's result."""
Ending = Literal["done", "limit", "silent", "error"]
"""How a reply ended: by itself, at the token limit, with no word on why, or with the upstream's error."""


@dataclass(frozen=True, slots=True)
class Part:
    """A block of a reply, or more text for one. A call and an `other` block always come whole."""

    kind: Kind
    text: str = ""
    name: str = ""
    call_id: str = ""
    signature: str = ""
    native: Any = None
    """What else the API said about this block, in its own form. Only a block that is delivered intact keeps it."""
    last: bool = True
    """Whether the block ends here. If not, the next part of this kind continues it."""


def joined(parts: Iterable[Part]) -> list[Part]:
    """The whole blocks that `parts` add up to, without empty text."""
    runs: list[list[Part]] = []
    for part in parts:
        if runs and not runs[-1][-1].last and runs[-1][-1].kind == part.kind:
            runs[-1].append(part)
        else:
            runs.append([part])
    blocks = (replace(run[-1], text="".join([part.text for part in run]), last=True) for run in runs)
    return [block for block in blocks if block.text or block.kind == "tool" or block.signature or block.native]


def outputs(parts: Iterable[Part]) -> Iterator[Output]:
    """The parts as entries of a transcript."""
    for part in parts:
        if part.kind != "other":
            yield Output(part.kind, part.text, part.name, part.call_id, part.signature)
