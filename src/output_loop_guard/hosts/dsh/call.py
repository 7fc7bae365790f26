"""One model call in DSH: reads its chunks into the core's `Reply`, and turns what the core decides into orders.

The call follows the reply's states:

    WATCHING   DSH gets the model's chunks from the shim. Only their `block-end`s wait for our word.
    RETRYING   After a cut, DSH gets what `Message` writes, while the shim sends the retries and shows us their chunks.

A call that gives up cannot simply end in an error, because DSH would discard its message. It ends well, with the good
text, and leaves a `failure` with which the agent's next call in that turn ends at once.
"""

from typing import cast

from ...core import notices
from ...core.block import Block
from ...core.cut import DROPPED, Cut, Outcome
from ...core.follow_up import PLACEHOLDER
from ...core.part import Ending, Part
from ...core.reply import Reply, State
from ...core.transcript import Output
from ...formats import dsh
from ...formats.dsh import Json
from ...text import well_formed
from .message import Message, Origin
from .orders import Orders
from .route import PASSING_FAULTS, Retry, Route

_ENDINGS: dict[str, Ending] = {"stop": "done", "tool-calls": "done", "max-tokens": "limit"}
_LEFT_TO_DSH = PASSING_FAULTS | {"CONTEXT_WINDOW_EXCEEDED"}
"""After these errors DSH makes the whole call again, which gives a whole answer."""


class ModelCall:
    def __init__(self, reply: Reply, route: Route, *, is_summary: bool = False) -> None:
        self.reply = reply
        self.route = route
        self.failure: Json | None = None
        self._is_summary = is_summary
        self._message = Message()
        self._retry: Retry | None = None
        self._released: list[int] = []
        self._usage: Json | None = None

    def feed(self, chunks: list[Json]) -> Orders:
        """Take the next chunks of the attempt under way. Only the last of them may be other than a delta."""
        reply = self.reply
        if reply.state is State.WATCHING and chunks[-1]["type"] == "block-start":
            self._message.passed(chunks[-1]["index"], dsh.CHANNELS[chunks[-1]["blockType"]])
        for chunk in chunks:
            self._read(chunk)
            if reply.attempt.finding and (cut := reply.review()):
                return self._after_cut(cut)
        if reply.state is State.WATCHING:
            reply.attempt.touched.clear()
            return self._release() if chunks[-1]["type"] == "block-start" else {}
        if chunks[-1]["type"] == "finish":
            return self._after_retry(chunks[-1])
        self._message.write(reply.take())
        return {"chunks": self._message.take()}

    def _read(self, chunk: Json) -> None:
        kind = chunk["type"]
        if kind.endswith("-delta"):
            self._add(chunk["index"], dsh.read_delta(chunk))
        elif kind == "block-start":
            self._add(chunk["index"], Output(dsh.CHANNELS[chunk["blockType"]], ""))
        elif kind == "block-end":
            ended = dsh.read_block(chunk["block"])
            block = self.reply.attempt.blocks.get(chunk["index"])
            if not (block and block.size):  # a route may send a block whole, with no deltas
                block = self._add(chunk["index"], ended)
            block.name, block.call_id, block.closed = ended.name, ended.call_id, True
            if block.kind == "tool":
                self._message.arguments[block.native] = ended.text
        elif kind == "usage":
            self._usage = chunk
        elif kind == "finish":
            self.reply.attempt.end(_ending(chunk["reason"]))

    def _add(self, index: int, piece: Output) -> Block:
        attempt = self.reply.attempt
        is_new = index not in attempt.blocks
        block = attempt.add(index, piece.channel, piece.text)
        block.name, block.call_id = piece.name or block.name, piece.call_id or block.call_id
        if is_new and piece.channel != "text":
            block.native = Origin(self.reply.attempts, len(attempt.blocks) - 1)
        if is_new and self.reply.state is State.WATCHING:
            self._message.passed(index, piece.channel)
        return block

    def _release(self) -> Orders:
        """Let the blocks end that no cut could take back. A call may yet prove to be part of a flood."""
        blocks = self._blocks()
        ready = [
            index
            for index, block in blocks.items()
            if block.closed and block.sent < 0 and block.kind != "tool" and block.document_from is None
        ]
        if not ready or self.reply.signed:  # a reply with signed reasoning can only be asked for again as a whole
            return {}
        for index in ready:
            blocks[index].sent = blocks[index].size
        self._released += ready
        return {"release": ready}

    def _blocks(self) -> dict[int, Block]:
        return cast("dict[int, Block]", self.reply.attempt.blocks)

    def _after_cut(self, cut: Cut) -> Orders:
        reply, message = self.reply, self._message
        parts = reply.take()
        if self._retry is None:
            # Reasoning is trimmed where it stands. Text and calls are written again.
            thoughts = {
                index: Output("reasoning", kept if kept.strip() else PLACEHOLDER)
                for index, block in self._blocks().items()
                if block.kind == "reasoning" and cut.lengths[block] != DROPPED
                for kept in [well_formed(block.text[: cut.lengths[block]])]
            }
            message.end_passed(thoughts, but=self._released)
            parts = [part for part in parts if part.kind != "reasoning"]
        message.write(parts)
        message.end_reasoning()
        if cut.outcome in (Outcome.CONTINUE, Outcome.RESTART):
            self._retry, self._usage = Retry(self.route, cut, reply.tokens_left), None
            reply.begin_retry(cut)
            return {"chunks": message.take(), "ask": self._retry.ask()}
        if cut.outcome is Outcome.FAIL:
            return self._give_up(cut, {"code": dsh.ERROR_CODE, "message": cut.message})
        message.finish({"kind": "tool-calls" if cut.outcome is Outcome.DELIVER else "max-tokens"}, usage=self._usage)
        return {"chunks": message.take(), "done": True}

    def _after_retry(self, finish: Json) -> Orders:
        """End the message, or ask once more, now that a retry has finished with no loop."""
        assert self._retry
        reply, message, reason = self.reply, self._message, finish["reason"]
        failure = reason.get("failure", {})
        if failure.get("code") == "EMPTY_RESPONSE" and (reply.answer.text.strip() or reply.answer.calls):
            reason = {"kind": "stop"}  # the model has nothing to add
        if reason["kind"] in _ENDINGS:
            reply.finish()
            message.write(reply.take())
            if reason["kind"] != "max-tokens":
                reason = {"kind": "tool-calls" if reply.answer.calls else "stop"}
        elif reason["kind"] == "error":
            if not reply.attempt.blocks and (ask := self._retry.instead(failure)):
                reply.begin_retry(self._retry.cut)
                return {"chunks": [], "ask": ask}
            if failure["code"] not in _LEFT_TO_DSH:
                reply.abandon()
                message.write(reply.take())
                return self._give_up(self._retry.cut, failure)
        message.finish(reason, usage=self._usage, replay=finish.get("replayState"), attempt=reply.attempts)
        return {"chunks": message.take(), "done": True}

    def _give_up(self, cut: Cut, failure: Json) -> Orders:
        reply, message = self.reply, self._message
        if self._is_summary:  # part of a summary would silently lose the rest of the conversation
            message.finish({"kind": "error", "failure": failure})
            return {"chunks": message.take(), "done": True}
        self.failure = failure
        dropped = [block for block, length in cut.lengths.items() if block.kind == "tool" and length == DROPPED]
        has_text = bool(reply.answer.text.strip())
        if dropped and cut.trip.loop.channel == "tool":
            text = notices.unfinished_call(dropped[-1].name, dropped[-1].text[: cut.trip.loop.keep])
            message.write([Part("text", "\n\n" * has_text + text)])
        elif not (has_text or reply.answer.calls):
            message.write([Part("text", PLACEHOLDER)])
        reply.answer.deliver_calls()
        message.write(reply.take())
        message.finish({"kind": "tool-calls" if reply.answer.calls else "stop"}, usage=self._usage)
        notice = dsh.write_notice(cut.follow_up.notice, f"Output loop cut ({cut.trip.loop.signal})")
        return {"chunks": message.take(), "done": True, "steer": notice}


def _ending(reason: Json) -> Ending:
    # DSH reports a stream with no finish reason as an error. Ollama ends so after a run of equal tokens.
    if "without finish_reason" in reason.get("failure", {}).get("message", ""):
        return "silent"
    return _ENDINGS.get(reason["kind"], "error")
