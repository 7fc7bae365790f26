"""Turns the frames of every attempt into the client's one message."""

from collections.abc import Hashable, Mapping

from .attempt import Attempt, Block, Frame
from .dialect import Dialect
from .restated import Restated


class Writer:
    """Frames pass byte for byte until the first cut. From then on the dialect rewrites them."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._restated: Restated | None = None
        self._seen: list[str] = []  # the visible text that the client has, once spliced
        self._drop_reasoning = False
        self.spliced = False
        self.has_reasoning = False

    def write(self, frame: Frame) -> bytes:
        raw, parts, known, _ = frame
        if self.spliced:
            return self._rewrite(frame, {})
        for block, _, end in parts:
            block.sent = end
        if known:
            vars(self._dialect).update(known)
        return raw

    def cut(self, attempt: Attempt, lengths: Mapping[Block, int]) -> bytes:
        """Write what is held, with the blocks in `lengths` ended there. A length of -1 leaves a block out."""
        if not self.spliced:
            self.spliced = True
            self._seen = [attempt.text("text", lambda block: block.sent)]
        frames = b"".join(self._rewrite(frame, lengths, cut=True) for frame in attempt.release(everything=True))
        self.has_reasoning |= any(block.channel == "reasoning" and block.sent >= 0 for block in attempt.blocks.values())
        self._restated = None
        return frames

    def resume(self, resume_at: int, *, prefill: bool, drop_reasoning: bool) -> None:
        """Prepare for the next attempt, which was told that the text ends at `resume_at`."""
        seen = "".join(self._seen)
        self._restated = Restated(seen, resume_at, spaced=not prefill)
        # Reasoning in the middle of an answer would split it in two.
        self._drop_reasoning = drop_reasoning or (self.has_reasoning and bool(seen.strip()))
        self._dialect.begin_attempt()

    def _rewrite(self, frame: Frame, lengths: Mapping[Block, int], *, cut: bool = False) -> bytes:
        raw, parts, _, ending = frame
        restated = self._restated
        texts: dict[Hashable, str] = {}
        for block, text, end in parts:
            length = lengths.get(block, end)
            if length < max(0, end - len(text)) or (self._drop_reasoning and block.channel == "reasoning"):
                continue
            block.sent = min(end, length)
            text = text[: len(text) - (end - block.sent)]
            if block.channel == "text":
                self._seen.append(text := restated.feed(text) if restated else text)
            texts[block.key] = texts.get(block.key, "") + text
        before = b""
        if restated and not cut and (ending or any(block.channel == "tool" for block, _, _ in parts)):
            self._seen.append(rest := restated.flush())
            before = self._dialect.write_text(rest) if rest else b""
        return before + self._dialect.write(raw, texts, cut=cut)
