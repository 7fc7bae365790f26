"""One reply across its attempts. Every host cuts through this class, so that all of them decide alike.

    WATCHING --review() finds a loop--> CUT --begin_retry()--> RETRYING --review() finds a loop--> CUT ...
                                                               RETRYING --finish()--> ENDED

A host has its format's reader fill `attempt`, and calls `review` whenever `attempt.finding` is set. While WATCHING it
passes the model's output on untouched, up to each block's `safe`, and notes that in `Block.sent`. From the first cut
on, the user gets what `take` returns, and nothing else.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from ..detect import CHANNELS
from ..text import estimate_tokens
from . import notices, think
from .answer import Answer
from .attempt import REASONING_CAP, SHORT_LIMIT, Attempt, Finding
from .block import Block, Watch
from .cut import DROPPED, Cut, Outcome, kept_lengths
from .follow_up import FollowUp
from .part import Part
from .recovery import Recovery
from .signatures import earlier_signatures, is_signed
from .transcript import Transcript
from .trip import Trip, new_id

MIN_RETRY_TOKENS = 16
"""With less of the token limit left, a retry could add nothing, and some APIs would refuse it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Rules:
    """What the request and the upstream allow."""

    model: str = ""
    constrained: bool = False
    """The request demands a format, such as JSON, so the visible text is only valid whole."""
    has_tools: bool = False
    max_tokens: int | None = None
    retry: Literal["continue", "same-messages", "never"] = "continue"
    """`same-messages`: nothing can be added to the conversation, so only a reply that the user lacks is asked again."""
    editable: bool = True
    """False if the server stores the reply, so that the user must get an attempt exactly as it was, or an error."""
    signed: bool | None = None
    """Whether the upstream signs its reasoning. `None` leaves it to the signatures that are seen."""


class State(Enum):
    WATCHING = auto()
    CUT = auto()
    RETRYING = auto()
    ENDED = auto()


class Reply:
    def __init__(self, recovery: Recovery, transcript: Transcript, rules: Rules, reply_id: str = "") -> None:
        self.state = State.WATCHING
        self.trips: list[Trip] = []
        self.attempts = 1
        self.extra_tokens = 0
        """An estimate of the output that was generated and not delivered."""
        self.answer = Answer()
        self._id = reply_id
        self._recovery = recovery
        self._transcript = transcript
        self._rules = rules
        self._was_told = False  # the attempt under way answers a conversation that the client does not have
        self._thinks = False
        self._restarts = False  # the model writes its whole output again, so a retry needs the whole token limit
        self._spare_tokens = 0  # what the last attempt spent on output that is not delivered
        self._ran_short = False  # a retry has been asked again for want of tokens, which happens only once
        self.attempt = self._new_attempt()

    @property
    def id(self) -> str:
        self._id = self._id or new_id()
        return self._id

    @property
    def signed(self) -> bool:
        """Whether this model's reasoning is signed, as far as is known by now."""
        thinking = self._recovery.settings.thinking
        if thinking != "auto" or self._rules.signed is not None:
            return thinking == "signed" or (thinking == "auto" and bool(self._rules.signed))
        signatures = [block.signature for block in self.attempt.blocks.values() if block.kind == "reasoning"]
        return is_signed(self._rules.model, [*signatures, *earlier_signatures(self._transcript)])

    @property
    def tokens_left(self) -> int | None:
        """The token limit for a retry, so that the whole reply keeps within the client's."""
        limit = self._rules.max_tokens
        if limit is None or self._restarts:
            return limit
        return min(limit, limit - self.answer.kept_tokens + self._spare_tokens)

    def arrived_whole(self, parts: list[Part], *, ended_by_itself: bool) -> None:
        """Add a reply that was not streamed. It is paid for, so repetition that has ended gets all patience."""
        self.attempt = self._new_attempt(patient=True, judges_reasoning=not ended_by_itself)
        for part in parts:
            self.attempt.add_whole(part)

    def review(self) -> Cut | None:
        """Decide about `attempt.finding`. `None` if the attempt goes on."""
        attempt = self.attempt
        while finding := attempt.finding:
            finding = self.answer.without_second_copy(finding)
            lengths = kept_lengths(attempt, finding)
            outcome = self._best_outcome(finding, lengths)
            if finding.loop.signal == SHORT_LIMIT:
                if self._deserves_more_tokens(lengths, outcome):
                    return self._cut(finding, lengths, Outcome.CONTINUE)
                attempt.overlook(finding)
            elif finding.block.kind == "reasoning" and self.signed:
                attempt.overlook(finding)
            elif self._recovery.settings.dry_run or self._is_better_left(finding, outcome):
                self._record(finding, "observe")
                attempt.overlook(finding)
            elif self._deserves_patience(finding, outcome):
                loop = finding.block.be_patient()
                attempt.finding = Finding(finding.block, loop) if loop else None
            else:
                return self._cut(finding, lengths, outcome)
        return None

    def take(self) -> list[Part]:
        """What is new for the user since the last call."""
        if self.state is State.RETRYING:
            self.answer.advance(self.attempt)
        return self.answer.take()

    def begin_retry(self, cut: Cut, *, prefilled: bool = False) -> None:
        """Start the attempt that follows `cut`. Call it again if the request had to be sent anew."""
        if self.state is State.CUT:
            self.attempts += 1
        self._was_told = cut.outcome is Outcome.CONTINUE
        self.answer.begin(prefilled=prefilled, constrained=self._rules.constrained or not self._was_told)
        self._drop_reasoning_signed_over_notice()
        self.state, self.attempt = State.RETRYING, self._new_attempt()

    def finish(self) -> None:
        """The retry has ended with no loop. `take` returns the rest of the answer."""
        self._drop_reasoning_signed_over_notice()
        self.answer.finish(self.attempt)
        self.extra_tokens += self.answer.trimmed_tokens
        self.state = State.ENDED

    def abandon(self) -> None:
        """The retry has broken off. `take` returns the healthy text that it had written."""
        blocks = self.attempt.blocks.values()
        whole = (block.kind in ("text", "reasoning") and block.document_from is None for block in blocks)
        self.answer.cut(self.attempt, None, {b: b.size if w else DROPPED for b, w in zip(blocks, whole, strict=True)})
        self.state = State.ENDED

    def _drop_reasoning_signed_over_notice(self) -> None:
        if self._was_told and self.signed:
            self.answer.keeps_reasoning = False

    def _new_attempt(self, *, patient: bool = False, judges_reasoning: bool = True) -> Attempt:
        settings = self._recovery.settings
        known_signed = settings.thinking == "signed" or (settings.thinking == "auto" and self._rules.signed)
        return Attempt(
            Watch(
                settings=settings,
                transcript=self._transcript,
                patient=frozenset(CHANNELS if patient else filter(self._recovery.is_patient, CHANNELS)),
                judges_reasoning=judges_reasoning and not known_signed,
                constrained=self._rules.constrained,
                has_short_limit=self._was_told and not self._ran_short and self.tokens_left != self._rules.max_tokens,
            )
        )

    def _best_outcome(self, finding: Finding, lengths: Mapping[Block, int]) -> Outcome:
        """The outcome if the budget allows a retry."""
        attempt, rules = self.attempt, self._rules
        spoiled = any(
            block.sent > max(length, 0) or (block.kind == "tool" and block.sent >= 0 and block.sent != length)
            for block, length in lengths.items()
        )
        if finding.flood and rules.editable:
            return Outcome.FAIL if spoiled else Outcome.DELIVER
        has_reasoning = any(block.kind == "reasoning" for block in lengths)
        bound_to_request = has_reasoning and not self._was_told and self.signed
        if not (spoiled or attempt.has_side_effects or rules.retry == "never"):
            if rules.retry == "continue" and not bound_to_request:
                if finding.loop.signal == SHORT_LIMIT or self._leaves_room(lengths):
                    return Outcome.CONTINUE
            elif all(block.sent < 0 or (block.kind, block.sent) == ("text", 0) for block in lengths):
                return Outcome.RESTART
        return Outcome.TRUNCATE if attempt.ending == "limit" else Outcome.FAIL

    def _leaves_room(self, lengths: Mapping[Block, int]) -> bool:
        if self._rules.max_tokens is None or self.attempt.ending != "limit":
            return True
        kept = sum(estimate_tokens(block.text[: max(length, 0)]) for block, length in lengths.items())
        return estimate_tokens("".join([block.text for block in lengths])) - kept >= MIN_RETRY_TOKENS

    def _deserves_patience(self, finding: Finding, outcome: Outcome) -> bool:
        """Repetition that is known to end, or whose cut would end in an error, gets every chance to prove finite."""
        block, ending = finding.block, self.attempt.ending
        if finding.flood or block.patient:
            return False
        has_ended = ending == "done" or (block.kind == "tool" and block.is_finished_call)
        return has_ended or (outcome is Outcome.FAIL and ending is None)

    def _deserves_more_tokens(self, lengths: Mapping[Block, int], outcome: Outcome) -> bool:
        """Whether a retry ran out only because it wrote things again. Unguarded, its answer might have fitted."""
        if outcome is not Outcome.CONTINUE:
            return False
        only_valid_whole = (block for block in lengths if block.kind == "tool" or block.document_from is not None)
        self._restarts = any(lengths[block] < block.size for block in only_valid_whole)
        self._ran_short = self._restarts or self.answer.tokens_spent_again(self.attempt) >= MIN_RETRY_TOKENS
        return self._ran_short

    def _is_better_left(self, finding: Finding, outcome: Outcome) -> bool:
        """A cap is of use only if the model can be told, and a stored reply that has ended cannot be improved."""
        if self.attempt.ending == "done" and not (finding.flood or finding.loop.period):
            return True  # it came to an end, and only looks repetitive, as a long table does
        if finding.loop.signal == REASONING_CAP:
            return outcome is not Outcome.CONTINUE
        return outcome is Outcome.TRUNCATE and not self._rules.editable

    def _record(self, finding: Finding, action: Literal["observe", "retry", "stop"]) -> Trip:
        """Record a trip that costs nothing from the budget."""
        trip = Trip(
            id=self.id, action=action, attempt=self.attempts, loop=finding.loop, description=self._describe(finding)
        )
        self.trips.append(trip)
        return trip

    def _describe(self, finding: Finding) -> str:
        if finding.flood:
            return f"the model made the same calls {finding.flood.copies} times: {finding.flood.repeated} (call-flood)"
        if finding.loop.signal == REASONING_CAP:
            return f"the model reasoned past max_reasoning_chars, {finding.loop.seen_at} ({REASONING_CAP})"
        if finding.loop.signal == SHORT_LIMIT:
            return f"the retry spent part of its token limit on writing earlier output again ({SHORT_LIMIT})"
        return finding.loop.describe()

    def _cut(self, finding: Finding, lengths: Mapping[Block, int], outcome: Outcome) -> Cut:
        attempt, answer = self.attempt, self.answer
        attempt.finding, self.state = None, State.CUT
        self._thinks |= any(block.kind == "reasoning" or think.thought_start(block.text) for block in lengths)
        if outcome is Outcome.DELIVER or finding.loop.signal == SHORT_LIMIT:
            trip = self._record(finding, "stop" if finding.flood else "retry")
        else:
            can_retry = outcome in (Outcome.CONTINUE, Outcome.RESTART)
            trip = self._recovery.charge(
                finding.loop, self.id, can_retry=can_retry, description=self._describe(finding)
            )
            self.trips.append(trip)
            outcome = Outcome.FAIL if can_retry and trip.action != "retry" else outcome
        if outcome is Outcome.RESTART:
            lengths = dict.fromkeys(lengths, DROPPED)
        # Sent text cannot be taken back.
        lengths = {
            block: length if block.kind == "tool" else max(length, block.sent) for block, length in lengths.items()
        }
        kept_before, text_before = answer.kept_tokens, answer.text
        answer.cut(attempt, finding, lengths)
        written = sum(estimate_tokens(block.text) for block in lengths)
        self.extra_tokens += max(written - (answer.kept_tokens - kept_before), 0)
        self._spare_tokens = answer.trimmed_tokens
        self._restarts |= 2 * answer.restated_tokens > estimate_tokens(text_before)
        if finding.flood and outcome is Outcome.DELIVER:
            if not self._rules.constrained:
                answer.add(Part("text", "\n\n" * bool(answer.text) + notices.flood(len(answer.calls))))
            answer.deliver_calls()
        return Cut(trip=trip, outcome=outcome, lengths=lengths, follow_up=self._follow_up(finding, lengths, trip))

    def _follow_up(self, finding: Finding, lengths: Mapping[Block, int], trip: Trip) -> FollowUp:
        answer, looped = self.answer, finding.block
        text = answer.joint.written[: answer.joint.told]
        calls = [notices.finished_call(call.name, call.text) for call in (*answer.calls, *answer.later_calls)]
        if looped.kind == "tool" and not finding.flood:
            calls.append(notices.unfinished_call(looped.name, looped.text[: finding.keep]))
        lost_document = looped.channel == "text" and (looped.constrained or lengths[looped] < finding.keep)
        has_answer = bool(think.split_think(text)[1].strip())
        case: notices.Case
        if looped.kind == "tool":
            case = "tool"
        elif lost_document:
            case = "document"
        elif has_answer:
            case = "text"
        elif looped.channel == "text":
            case = "afresh"
        else:
            case = "long-reasoning" if finding.loop.signal == REASONING_CAP else "reasoning"
        chinese = self._transcript.is_chinese
        repeats_by_nature = lost_document or self._rules.constrained or self._rules.has_tools
        return FollowUp(
            reasoning="" if self.signed else answer.reasoning,
            text=text,
            calls="\n".join(calls),
            notice=self._recovery.settings.notice or notices.notice_for(case, chinese=chinese),
            rung=self._recovery.rung(trip, repeats_by_nature=repeats_by_nature),
            thinks=self._thinks,
            chinese=chinese,
            can_prefill=case == "text" and not (calls or answer.reasoning),
        )
