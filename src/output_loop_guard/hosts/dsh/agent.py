"""What the guard remembers of one agent between its model calls: its budget, its steps, and a little of its history."""

from collections import deque
from dataclasses import dataclass
from itertools import chain

from ...core.recovery import Recovery
from ...core.reply import Reply
from ...core.steps import StepDetector, Stuck
from ...core.transcript import (
    MAX_CONTEXT_CHARS,
    MAX_MESSAGES,
    MAX_PROMPT_CHARS,
    Human,
    Output,
    StepBuilder,
    ToolResult,
    Transcript,
)
from ...core.trip import Trip
from ...detect import Channel
from ...formats import dsh
from ...formats.dsh import Json
from ...settings import Settings
from ...text import clip
from .call import ModelCall
from .orders import Ask, Orders
from .route import Route

RECENT_TRIPS = 10
"""How many trips `/loop-guard` lists."""
REMINDER_STEPS = 3
"""For this many steps, a reminder of DSH's own stands in for our first notice. It reminds at 3, 5 and 8 equal calls."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What happens before a step: the orders for the shim, and the trip if the agent is stuck."""

    orders: Orders
    trip: Trip | None = None


class _SummaryRecovery(Recovery):
    """No summary needs long repetition, however often the model insists on it."""

    def is_patient(self, channel: Channel) -> bool:
        return False


class Agent:
    def __init__(self, settings: Settings) -> None:
        self.recent_trips: deque[Trip] = deque(maxlen=RECENT_TRIPS)
        self.trip_count = 0
        self._settings = settings
        self._recovery = Recovery(settings)
        self._steps = StepDetector()
        self._prompts: deque[Human] = deque(maxlen=MAX_MESSAGES)  # newest first, as are the results
        self._results: deque[ToolResult] = deque(maxlen=MAX_MESSAGES)
        self._signed: list[Output] = []  # the signature on the model's latest reasoning
        self._turn: str | None = None
        self._last_reply_id: str | None = None
        self._steps_since_reminder = REMINDER_STEPS
        self._failure: Json | None = None  # what this turn must end with

    def summary_call(self, route: Route) -> ModelCall:
        """A compaction has a budget of its own, and nothing that a person asked for excuses its repetition."""
        return ModelCall(Reply(_SummaryRecovery(self._settings), Transcript(), route.rules), route, is_summary=True)

    def step_call(self, route: Route) -> ModelCall:
        return ModelCall(Reply(self._recovery, self._transcript(), route.rules), route)

    def fail_turn(self, failure: Json) -> None:
        self._failure = failure

    def note(self, trip: Trip) -> None:
        self.recent_trips.append(trip)
        self.trip_count += 1

    def before_step(self, turn: str, messages: list[Json]) -> Verdict:
        """Read the messages that are new since the last call, and say whether the next call may go out as it is."""
        self._remember(messages)
        # Each call adds one reply at most. Anything before it is history that the shim had to send again.
        latest = messages[max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0) :]
        standing = self._steps.standing
        stuck = self._judge_step(latest)
        sources = {dsh.source_of(message) for message in latest}
        human_spoke = not sources.isdisjoint(dsh.HUMAN_SOURCES)
        is_new_turn, self._turn = turn != self._turn, turn
        if is_new_turn or human_spoke:
            if self._failure or human_spoke:
                self._recovery.human_spoke()
            else:
                self._recovery.reset()
            self._failure = None
        # A goal's next round carries on the same work. Any other turn has a cause of its own, such as a schedule.
        if human_spoke or (is_new_turn and dsh.GOAL_SOURCE not in sources):
            transcript, may_stop = self._transcript(), self._settings.steps == "stop"
            self._steps = StepDetector(prompt=transcript.prompt, chinese=transcript.is_chinese, may_stop=may_stop)
            stuck = None
        if dsh.REMINDER_SOURCE in sources:
            self._steps_since_reminder = 0
        if self._failure:
            return Verdict(_fail(self._failure))
        if stuck and self._settings.steps != "off":
            return self._answer_stuck(stuck, standing)
        return Verdict({})

    def _judge_step(self, latest: list[Json]) -> Stuck | None:
        if not latest or latest[0]["role"] != "assistant" or latest[0]["id"] == self._last_reply_id:
            return None
        self._last_reply_id = latest[0]["id"]
        builder = StepBuilder()
        ended = [*map(builder.add, chain.from_iterable(map(dsh.read_message, latest))), builder.flush()]
        step = next(filter(None, ended), None)
        if step is None:
            return None
        stuck = self._steps.feed(step)
        self._steps_since_reminder += 1
        if not self._failure:
            self._recovery.healthy_step(progressed=self._steps.progressed)
        return stuck

    def _answer_stuck(self, stuck: Stuck, before: Stuck | None) -> Verdict:
        """`before` is the verdict that stood until this step."""
        was_reminded = before is None and self._steps_since_reminder < REMINDER_STEPS
        trip = self._recovery.stuck(stuck, can_tell=stuck.level == "notice" and not was_reminded)
        if trip.action == "give-up":
            self._failure = {"code": dsh.ERROR_CODE, "message": trip.message}
            return Verdict(_fail(self._failure), trip)
        if trip.action == "notice":
            notice = dsh.write_notice(stuck.notice, f"Stuck for {stuck.steps} steps ({stuck.signal})")
            return Verdict({"record": notice, "ask": Ask(messages=[], changes={}, waitMs=0)}, trip)
        # A stop that is not carried out is due again at every step, and is reported once.
        return Verdict({}, None if before and before.level == "stop" else trip)

    def _remember(self, messages: list[Json]) -> None:
        for message in messages:
            for entry in dsh.read_message(message):
                if isinstance(entry, Human):
                    self._prompts.appendleft(Human(clip(entry.text, MAX_PROMPT_CHARS)))
                elif isinstance(entry, ToolResult):
                    self._results.appendleft(ToolResult(clip(entry.text, MAX_CONTEXT_CHARS)))
                elif isinstance(entry, Output) and entry.channel == "reasoning":
                    self._signed = [Output("reasoning", "", signature=entry.signature)]

    def _transcript(self) -> Transcript:
        return Transcript([*self._signed, *self._prompts, *self._results])


def _fail(failure: Json) -> Orders:
    return {"chunks": [{"type": "finish", "reason": {"kind": "error", "failure": failure}}], "done": True}
