"""The one answer that the user receives, put together from what each attempt contributes.

Until the first cut, a host passes the model's output on by itself and only notes how far it has got in `Block.sent`.
From then on everything goes through here, and leaves as parts.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from ..text import estimate_tokens
from .attempt import Attempt, Finding
from .block import Block
from .calls import request_key
from .cut import DROPPED
from .part import Part
from .seam import Joint, Seam, find_seam, unmistakable_end

RETRY_LAG_CHARS = 600
"""A retry's text is passed on this far behind what is safe. It is likely to loop too, and then shows none of that."""
_INSISTED_CHARS = 1000
"""A retry that has this much of the repeats again is taken to mean them."""
_SAME_THOUGHT_CHARS = 80
"""Reasoning that opens with this much of the earlier reasoning is that reasoning, written again."""


class Answer:
    def __init__(self) -> None:
        self.reasoning = ""
        """The healthy reasoning of the attempts that were cut, as the model should see it."""
        self.joint = Joint(written="", start=0, told=0, seen=0)
        """The visible text at the last cut."""
        self.calls: list[Block] = []
        """The finished calls of the attempts that were cut. They are delivered with the last attempt's."""
        self.later_calls: list[Block] = []
        """Finished calls that came after one that was cut. They must not run before its replacement."""
        self.kept_tokens = 0
        """An estimate of what the user gets from the attempts that were cut."""
        self.trimmed_tokens = 0
        """An estimate of what the user does not get from the attempt under way."""
        self.restated_tokens = 0
        """The part of that which was trimmed at the seam."""
        self._ready: list[Part] = []
        self.begin(first=True)

    def begin(self, *, first: bool = False, prefilled: bool = False, constrained: bool = False) -> None:
        """Prepare for an attempt. A `constrained` one can hold no chatter, so its text is taken as it is."""
        self._prefilled = prefilled
        # Reasoning in the middle of an answer would split the answer in two.
        self.keeps_reasoning = not self.text.strip()
        self._passed_by_host = first
        self._seam = Seam() if first or (constrained and not self.text) else None
        self._seam_block: Block | None = None
        self._next_seam_search = 0
        self._unsent: dict[Block, None] = {}
        self._ended: set[Block] = set()
        self.trimmed_tokens = self.restated_tokens = 0

    @property
    def text(self) -> str:
        """The visible text that the user had at the last cut."""
        return self.joint.written[: self.joint.seen]

    def without_second_copy(self, finding: Finding) -> Finding:
        """If a retry only went on with the loop, the copy that the answer ends with is not kept once more."""
        block, loop = finding.block, finding.loop
        text = block.text[block.judged_from : finding.keep]
        goes_on = block.kind == "text" and text.strip() and self.text.rstrip().endswith(text.strip())
        return Finding(block, replace(loop, start=0, keep=0)) if goes_on else finding

    def tokens_spent_again(self, attempt: Attempt) -> int:
        """If a retry has written the repeats again, or was about to, what it spent on output that is not delivered."""
        blocks = attempt.blocks.values()
        first_text = next((block for block in blocks if block.kind == "text" and block.size), None)
        repeats = self.joint.written[self.joint.seen :][-_INSISTED_CHARS:]
        text = first_text.text if first_text else ""
        if not (repeats and (repeats in text or text[-_INSISTED_CHARS:] in self.joint.written)):
            return 0
        if first_text:
            self._find_seam(first_text, ends=True, was_cut=False)
        left_out = (block.text for block in blocks if block.kind == "reasoning" and not self.keeps_reasoning)
        return self.restated_tokens + sum(map(estimate_tokens, left_out))

    def take(self) -> list[Part]:
        parts, self._ready = self._ready, []
        return parts

    def add(self, part: Part) -> None:
        self._ready.append(part)

    def advance(self, attempt: Attempt) -> None:
        """Pass on what has become safe in an attempt that is under way. Calls wait for the end."""
        self._unsent.update((block, None) for block in attempt.touched if block.kind != "tool")
        attempt.touched.clear()
        for block in list(self._unsent):
            left = block is not attempt.current and block.document_from is None
            if not self._pass(block, block.size if left else block.safe - RETRY_LAG_CHARS, ends=left):
                return
            if left:
                del self._unsent[block]

    def finish(self, attempt: Attempt) -> None:
        """Pass on the rest of an attempt that has ended with no loop."""
        for block in attempt.blocks.values():
            if block.kind != "tool":
                self._pass(block, block.size, ends=True)
        whole = [call for call in attempt.calls if call.is_finished_call or attempt.ending != "limit"]
        self.trimmed_tokens += sum(1 + estimate_tokens(call.text) for call in set(attempt.calls) - set(whole))
        self._keep_calls(whole)
        self._keep_calls(self.later_calls)
        self.deliver_calls()

    def cut(self, attempt: Attempt, finding: Finding | None, lengths: Mapping[Block, int]) -> None:
        """Pass on what a cut leaves. With no `finding`, the attempt broke off and all of its text is healthy."""
        looped = finding.block if finding else None
        for block, length in lengths.items():
            if block.kind == "tool" or length == DROPPED:
                continue
            if self._passed_by_host and block.sent == block.size and block is not attempt.current:
                self._ended.add(block)  # the user has all of it, its end included
            was_cut = block is looped or length < block.size or (block.kind == "text" and block is attempt.current)
            self._pass(block, length, ends=True, was_cut=was_cut)
        before = list(takewhile(lambda call: lengths[call] != DROPPED, attempt.calls))
        self._keep_calls(before)
        self.later_calls = [
            call for call in attempt.calls[len(before) :] if lengths[call] != DROPPED
        ] or self.later_calls
        self._remember_reasoning(finding, lengths)
        self._remember_text(finding, lengths)
        kept = "".join([block.text[: max(length, 0)] for block, length in lengths.items()])
        self.kept_tokens += max(estimate_tokens(kept) - self.trimmed_tokens, 0)

    def deliver_calls(self) -> None:
        for call in self.calls:
            if call.sent < 0:
                call.sent = call.size
                self._ready.append(call.part(call.text, intact=True))

    def _pass(self, block: Block, end: int, *, ends: bool, was_cut: bool = False) -> bool:
        """Pass on the block up to `end`. Return whether the blocks after it may follow."""
        start, insert, intact = max(block.sent, 0), "", not was_cut
        if block.kind == "other" and not ends:
            return False
        if block.kind == "reasoning" and not self.keeps_reasoning:
            if ends and block not in self._ended:
                self._ended.add(block)
                self.trimmed_tokens += estimate_tokens(block.text or block.signature)
            return True
        if block.kind == "text" and block.size and self._seam_block in (None, block):
            if not (seam := self._find_seam(block, ends=ends, was_cut=was_cut)):
                return False
            if block.sent <= 0 and end > seam.drop:
                insert = seam.insert
            start = max(start, seam.drop)
            intact &= not (self.text or seam.drop)
        text = ""
        if end > start:
            text, block.sent = insert + block.slice(start, end), end
        if ends and block not in self._ended:
            self._ended.add(block)
            # Visible text stays open, so that what follows the cut is part of the same block.
            last = block.kind != "text" or not (was_cut or block.native is None)
            self._ready.append(block.part(text, intact=intact, last=last))
        elif text:
            self._ready.append(Part(block.kind, text, last=False))
        return ends or block.document_from is None

    def _find_seam(self, block: Block, *, ends: bool, was_cut: bool) -> Seam | None:
        self._seam_block = block
        if self._seam is None and (ends or block.size >= self._next_seam_search):
            self._next_seam_search = block.size + block.size // 8  # which keeps the searches linear in all
            self._seam = find_seam(self.joint, block.text, ended=ends, prefilled=self._prefilled, looped=was_cut)
            if self._seam:
                self.restated_tokens = estimate_tokens(block.text[: self._seam.drop])
                self.trimmed_tokens += self.restated_tokens
        return self._seam

    def _keep_calls(self, calls: list[Block]) -> None:
        """A call that the model makes again, although it was kept, must not run twice."""
        kept = Counter(request_key(call.name, call.text) for call in self.calls)
        kept_ids = {call.call_id for call in self.calls}
        for call in calls:
            if kept and kept[key := request_key(call.name, call.text)] > 0:
                kept[key] -= 1
                self.trimmed_tokens += estimate_tokens(call.text)
            else:
                if call.call_id and call.call_id in kept_ids:  # some servers number the calls of each reply from 0
                    call.call_id += f"_{len(self.calls)}"
                self.calls.append(call)

    def _remember_reasoning(self, finding: Finding | None, lengths: Mapping[Block, int]) -> None:
        thought = "".join(
            block.text[: finding.keep if finding and block is finding.block else max(length, 0)]
            for block, length in lengths.items()
            if block.kind == "reasoning"
        )
        written_again = thought.startswith(self.reasoning[:_SAME_THOUGHT_CHARS])
        self.reasoning = max(thought, self.reasoning, key=len) if written_again else self.reasoning + thought

    def _remember_text(self, finding: Finding | None, lengths: Mapping[Block, int]) -> None:
        start, told, seen, repeats = self.joint.start, self.joint.told, self.text, self.joint.written[self.joint.seen :]
        for block, length in lengths.items():
            if block.kind != "text":
                continue
            seam = self._seam if block is self._seam_block and self._seam else Seam()
            if length <= seam.drop:
                continue
            shift = len(seen) + len(seam.insert) - seam.drop
            seen += seam.insert + block.text[seam.drop : length]
            if not (finding and block is finding.block and length >= finding.keep):
                start, told, repeats = len(seen), len(seen), ""
                continue
            repeats = block.text[length:]
            if finding.keep > seam.drop:
                start, told = shift + max(block.judged_from + finding.loop.start, seam.drop), shift + finding.keep
        written = seen + repeats
        told = unmistakable_end(written, told)
        self.joint = Joint(written=written, start=min(start, told), told=told, seen=len(seen))
