"""The bounded part of a conversation that the guard reads. Every host builds it the same way."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from .text import clip

Role = Literal["user", "tool"]

MAX_CHARS: dict[Role, int] = {"user": 32_000, "tool": 64_000}
"""How much of each role's text is read. Older text is left out."""
MAX_MESSAGES = 12
"""How many messages of each role are read."""


class Conversation:
    """Human messages and tool results. They are read on first use, which most replies never come to."""

    def __init__(self, newest_first: Iterable[tuple[Role, str]] = ()) -> None:
        """Pass nothing that the model wrote."""
        self._unread = newest_first

    @property
    def prompt(self) -> str:
        """The human's latest messages, newest first. They can ask for repetition, or contain it."""
        return self._texts["user"]

    @property
    def context(self) -> str:
        """The latest tool results, newest first. They can only contain it."""
        return self._texts["tool"]

    @cached_property
    def _texts(self) -> dict[Role, str]:
        texts: dict[Role, list[str]] = {"user": [], "tool": []}
        room = dict(MAX_CHARS)
        for role, text in self._unread:
            if room[role] > 0 and text:
                texts[role].append(clip(text, room[role]))
                room[role] = room[role] - len(text) if len(texts[role]) < MAX_MESSAGES else 0
                if max(room.values()) <= 0:
                    break
        self._unread = ()
        return {role: "\n".join(parts) for role, parts in texts.items()}

    @property
    def is_chinese(self) -> bool:
        """Whether the human writes Chinese, which may be mixed with code and English terms."""
        text = clip(self.prompt, 2000)
        return _is_chinese(text) or _is_chinese(text.partition("\n")[0])  # an instruction above a pasted log


def _is_chinese(text: str) -> bool:
    han = len(re.findall("[\u4e00-\u9fff]", text))
    kana_and_hangul = len(re.findall("[\u3040-\u30ff\uac00-\ud7af]", text))
    return 2 * han > len(re.findall(r"[A-Za-z]{2,}", text)) and han > 10 * kana_and_hangul
