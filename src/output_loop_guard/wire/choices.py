"""The exchange for a whole reply with several choices.

The choices are independent samples, so none is continued. The healthy ones are kept, the same messages are sent again,
and new healthy choices take the places of those that looped. One that is left over when the budget is spent is trimmed
to its healthy text and marked as cut off: an error would cost the client the healthy ones too.
"""

import dataclasses
from collections import defaultdict

from ..core.cut import Cut, Outcome
from ..core.part import joined
from ..core.recovery import Recovery
from ..core.reply import Reply
from ..formats.dialect import MARKER, Choice, Closing, Dialect, Failure, Usage
from ..formats.jsonio import Json, dumps, objects
from ..text import estimate_tokens
from .request import Request
from .whole import WholeExchange, fill


class ChoicesExchange(WholeExchange):
    def __init__(self, request: Request, dialect: Dialect, recovery: Recovery) -> None:
        super().__init__(request, dialect, recovery)
        self._first: Json = {}
        self._items: list[Json] = []  # the client's choices, in the API's own form
        self._looped: dict[int, Cut] = {}  # by their place among those
        self._rounds = 0
        self._generated_tokens = 0

    def _judge(self, choices: list[Choice]) -> None:
        items = objects(self._last.get(self.dialect.CHOICES))
        self._rounds += 1
        self._generated_tokens += self.dialect.usage(self._last).output_tokens or 0
        judged = [self._judge_one(item) for item in items]
        if self._rounds == 1:
            self._first, self._items = self._last, [item for item, _ in judged]
            self._looped = {place: cut for place, (_, cut) in enumerate(judged) if cut}
        else:
            self._replace_looped([item for item, cut in judged if cut is None])
        if self._looped:
            self._ask_again(next(iter(self._looped.values())))
        elif self._rounds == 1 and not any(trip.action == "stop" for trip in self._other_trips):
            self._answer_as_it_came()
        else:
            self._answer_with_choices()

    def _replace_looped(self, healthy: list[Json]) -> None:
        """In a batch, only an answer to the same prompt can take a choice's place."""
        spare = defaultdict(list)
        for item in reversed(healthy):
            spare[self.dialect.prompt_number(item)].append(item)
        for place in list(self._looped):
            old = self._items[place]
            if candidates := spare[self.dialect.prompt_number(old)]:
                self._items[place] = candidates.pop() | {"index": old.get("index", place)}
                del self._looped[place]

    def _judge_one(self, item: Json) -> tuple[Json, Cut | None]:
        """The choice as the client would get it, and its cut if it needs replacing."""
        alone = self._last | {self.dialect.CHOICES: [item]}
        rules = dataclasses.replace(self._rules, retry="never")
        reply = Reply(Recovery(self._settings), self._transcript, rules, self._reply.id)
        for choice in self.dialect.choices(alone):
            fill(reply, choice)
            reply.attempt.end(choice.ending)
        cut = reply.review()
        if cut is None or cut.outcome is Outcome.DELIVER:
            self._other_trips += reply.trips
        if cut is None:
            return item, None
        closing = Closing(stop="called" if cut.outcome is Outcome.DELIVER else "limit", usage=Usage(0, 0), marker={})
        trimmed = self.dialect.write_reply(alone, joined(reply.take()), closing)[self.dialect.CHOICES][0]
        return trimmed, None if cut.outcome is Outcome.DELIVER else cut

    def _ask_again(self, cut: Cut) -> None:
        trip = self._recovery.charge(cut.trip.loop, self._reply.id, can_retry=self._rules.retry != "never")
        self._other_trips.append(trip)
        if trip.action == "retry":
            self._cut = dataclasses.replace(cut, trip=trip, outcome=Outcome.RESTART)
            self.ask = self._asker.after(self._cut, None)
        else:
            self._answer_with_choices()

    def _give_up(self, failure: Failure) -> None:
        if self._items:
            self._answer_with_choices()
        else:
            super()._give_up(failure)

    def _answer_with_choices(self) -> None:
        self.ask = None
        first_usage = self.dialect.usage(self._first)
        self._input_tokens = first_usage.input_tokens
        usage = dataclasses.replace(first_usage, input_tokens=self._prompt_tokens(), output_tokens=self._delivered())
        frame = self.dialect.write_reply(self._first, [], Closing(stop="done", usage=usage, marker={}))
        self._answer(200, dumps(frame | {self.dialect.CHOICES: self._items, MARKER: self._marker()}))

    def _delivered(self) -> int:
        choices = self.dialect.choices(self._first | {self.dialect.CHOICES: self._items})
        return sum(estimate_tokens(part.text) for choice in choices for part in choice.parts)

    def _attempts(self) -> int:
        return self._rounds

    def _extra_tokens(self) -> int:
        return max(self._generated_tokens - self._delivered(), 0)
