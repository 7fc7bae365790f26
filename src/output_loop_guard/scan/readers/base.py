"""What readers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from ...detect import Channel
from ...wire import sse
from ...wire.dialect import Json, text_of
from ...wire.think import ThinkSplitter
from ..model import Input, Item, Output, Step


class Reader(ABC):
    """Turns one file's rows into inputs and steps. A row of the wrong shape may raise, and costs only itself."""

    def __init__(self) -> None:
        self.model: str | None = None
        self._open: Step | None = None
        self._turn = 0
        self._step = 0

    @staticmethod
    @abstractmethod
    def claims(row: Json) -> bool: ...

    @abstractmethod
    def read(self, row: Json) -> Iterator[Item]: ...

    def flush(self) -> Iterator[Item]:
        """End the step that is spread over several rows."""
        step, self._open = self._open, None
        if step:
            yield step

    def _current_step(self) -> Step:
        if self._open is None:
            self._step += 1
            self._open = Step(turn=max(self._turn, 1), step=self._step, model=self.model)
        return self._open

    def _human(self, text: str) -> Iterator[Item]:
        yield from self.flush()
        if self._step or not self._turn:
            self._turn, self._step = self._turn + 1, 0
        yield Input("user", text)

    def _user_message(self, content: object) -> Iterator[Item]:
        """A user message, which in Anthropic's shape also carries tool results."""
        for part in content if isinstance(content, list) else ():
            if isinstance(part, dict) and part.get("type") == "tool_result":
                yield Input("tool", text_of(part.get("content")))
        if text := text_of(content):
            yield from self._human(text)


def outputs_of(message: Json) -> Iterator[Output]:
    """The blocks of an assistant message, in OpenAI's shape or Anthropic's."""
    if thought := message.get("reasoning_content") or message.get("reasoning") or message.get("thinking"):
        yield output("reasoning", text_of(thought))
    content = message.get("content")
    if isinstance(content, str):
        yield from split_think(content)
    for part in content if isinstance(content, list) else ():
        match part.get("type"):
            case "thinking":
                yield output("reasoning", part.get("thinking"))
            case "tool_use":
                yield arguments(part.get("input"))
            case kind:
                yield output("reasoning" if kind == "reasoning" else "text", part.get("text"))
    for call in message.get("tool_calls") or ():
        yield arguments((call.get("function") or call).get("arguments"))


def split_think(text: str) -> list[Output]:
    thought, answer = ThinkSplitter().feed(text, last=True)
    return [Output("reasoning", thought), Output("text", answer)]


def output(channel: Channel, text: object) -> Output:
    if not isinstance(text, str | None):
        raise TypeError("its text is not a string")
    return Output(channel, text or "")


def arguments(value: object) -> Output:
    """Tool arguments as the raw JSON that the live guard sees."""
    return Output("tool", value if isinstance(value, str) else sse.dumps(value or {}).decode())


def name_of(value: object) -> str | None:
    return value[:200] if isinstance(value, str) and value else None
