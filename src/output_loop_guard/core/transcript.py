"""A conversation as typed entries. Each format has one reader that makes them, for the live hosts and `scan` alike."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from ..detect import Channel
from ..text import clip

MAX_PROMPT_CHARS = 32_000
MAX_CONTEXT_CHARS = 64_000
MAX_MESSAGES = 12
"""How many human messages make the prompt, and how many tool results make the context."""
MAX_ENTRIES_SEARCHED = 200


@dataclass(frozen=True, slots=True)
class Human:
    """What a person wrote."""

    text: str


@dataclass(frozen=True, slots=True)
class Aside:
    """What the agent's own software told the model: a system prompt, a reminder, the next round of a goal."""

    text: str


@dataclass(frozen=True, slots=True)
class Output:
    """One block that the model wrote. For a tool call, `text` is the arguments as raw JSON."""

    channel: Channel
    text: str
    name: str = ""
    call_id: str = ""
    signature: str = ""
    """Some providers sign their reasoning, and check it when it comes back."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a call returned. Without a `call_id`, it answers the oldest call that has no result yet."""

    text: str
    call_id: str = ""
    error: bool | None = None
    """`None` where the format has no such flag."""


Entry = Human | Aside | Output | ToolResult


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call, with what came back."""

    name: str
    arguments: str = ""
    result: str = ""
    error: bool | None = None
    """Whether the tool reported a failure, or `None` if that is not known."""


@dataclass(frozen=True, slots=True)
class Step:
    """One reply of the model: its visible text, and the calls that it made."""

    text: str = ""
    calls: Sequence[Call] = ()


class StepBuilder:
    """Pairs calls with their results, as entries arrive in order."""

    def __init__(self) -> None:
        self._outputs: list[Output] = []
        self._results: list[ToolResult] = []
        self._answered = False  # something has followed the outputs, so the next output begins a new step

    def add(self, entry: Entry) -> Step | None:
        """Return the step that `entry` ends, if it ends one."""
        step = self.flush() if isinstance(entry, Human) or (isinstance(entry, Output) and self._answered) else None
        if isinstance(entry, Output):
            self._outputs.append(entry)
        elif self._outputs:
            self._answered = True
            if isinstance(entry, ToolResult):
                self._results.append(entry)
        return step

    def flush(self) -> Step | None:
        """End the step that is under way, and return it."""
        outputs, results = self._outputs, self._results
        self._outputs, self._results, self._answered = [], [], False
        if not outputs:
            return None
        text = "".join([output.text for output in outputs if output.channel == "text"])
        calls = [output for output in outputs if output.channel == "tool"]
        if results and not calls:  # the agent reads its calls from the model's text
            return Step("", [Call("", text, "\n".join([result.text for result in results]))])
        by_id = {result.call_id: result for result in results if result.call_id}
        ids = {call.call_id for call in calls if call.call_id}
        unclaimed = (result for result in results if result.call_id not in ids)
        paired = ((call, by_id.get(call.call_id) or next(unclaimed, ToolResult(""))) for call in calls)
        return Step(text, [Call(call.name, call.text, result.text, result.error) for call, result in paired])


class Transcript:
    """The conversation before a reply. It is read from its end, and only as far back as someone asks."""

    def __init__(self, newest_first: Iterable[Entry] = ()) -> None:
        self._unread = iter(newest_first)
        self._read: list[Entry] = []

    def newest_first(self) -> Iterator[Entry]:
        position = 0
        while True:
            if position == len(self._read):
                if (entry := next(self._unread, None)) is None:
                    return
                self._read.append(entry)
            yield self._read[position]
            position += 1

    @cached_property
    def prompt(self) -> str:
        """The human's latest messages, newest first. They can ask for repetition, or contain it."""
        return self._latest(Human, MAX_PROMPT_CHARS)

    @cached_property
    def context(self) -> str:
        """The latest tool results, newest first. They can only contain it."""
        return self._latest(ToolResult, MAX_CONTEXT_CHARS)

    @property
    def is_chinese(self) -> bool:
        """Whether the human writes Chinese, which may be mixed with code and English terms."""
        text = clip(self.prompt, 2000)
        return _is_chinese(text) or _is_chinese(text.partition("\n")[0])  # an instruction above a pasted log

    @cached_property
    def asks_for_json(self) -> bool:
        """Whether the human or the system prompt speaks of JSON."""
        asides = (entry.text for entry in islice(self.newest_first(), MAX_ENTRIES_SEARCHED) if isinstance(entry, Aside))
        return any("json" in text.lower() for text in chain([self.prompt], asides))

    def turn_steps(self, most: int) -> list[Step]:
        """The last `most` steps since the human spoke, oldest first."""
        entries: list[Entry] = []
        count = 0
        for entry in self.newest_first():
            count += isinstance(entry, Output) and not (entries and isinstance(entries[-1], Output))
            if isinstance(entry, Human) or count > most:
                break
            if isinstance(entry, Output) and entry.channel == "text" and entries and isinstance(entries[-1], Aside):
                entries[-1] = ToolResult(entries[-1].text)  # some agents report what happened in a system message
            entries.append(entry)
        builder = StepBuilder()
        return [step for step in (*map(builder.add, reversed(entries)), builder.flush()) if step]

    def _latest(self, kind: type[Human | ToolResult], max_chars: int) -> str:
        texts: list[str] = []
        for entry in self.newest_first():
            if isinstance(entry, kind) and entry.text:
                texts.append(clip(entry.text, max_chars))
                max_chars -= len(entry.text)
                if max_chars <= 0 or len(texts) == MAX_MESSAGES:
                    break
        return "\n".join(texts)


def _is_chinese(text: str) -> bool:
    han = len(re.findall("[\u4e00-\u9fff]", text))
    kana_and_hangul = len(re.findall("[\u3040-\u30ff\uac00-\ud7af]", text))
    return 2 * han > len(re.findall(r"[A-Za-z]{2,}", text)) and han > 10 * kana_and_hangul
