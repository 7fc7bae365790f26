"""Tells signed reasoning from raw reasoning.

Claude's visible thinking is a summary, signed together with the request. It is not judged, and a notice that the
client never stores would break its replay. Open models served in the same format have raw reasoning, even under
Claude's name, and at most a short id for a signature.
"""

from collections.abc import Iterable
from itertools import islice

from .transcript import MAX_ENTRIES_SEARCHED, Output, Transcript

MIN_SIGNATURE_CHARS = 100
"""A real signature is hundreds of characters of base64. DeepSeek's is a UUID."""


def is_signed(model: str, signatures: Iterable[str]) -> bool:
    """Whether any of these signatures, seen on the reasoning of `model`, is one that its provider checks."""
    least = 1 if "claude" in model.lower() else MIN_SIGNATURE_CHARS
    return any(len(signature) >= least for signature in signatures)


def earlier_signatures(transcript: Transcript) -> list[str]:
    """The signature on the model's latest reasoning before this reply, if it has reasoned."""
    entries = islice(transcript.newest_first(), MAX_ENTRIES_SEARCHED)
    thoughts = (entry for entry in entries if isinstance(entry, Output) and entry.channel == "reasoning")
    return [thought.signature for thought in islice(thoughts, 1)]
