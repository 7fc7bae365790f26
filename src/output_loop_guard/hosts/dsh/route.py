"""The provider and model that a call goes to, and how to ask them again after a cut."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from ...core.cut import Cut, Outcome
from ...core.ladder import DEEPSEEK_LEVERS, Levers, Sampling
from ...core.recovery import MAX_RETRY_AFTER_SECONDS, WAITS_SECONDS
from ...core.reply import MIN_RETRY_TOKENS, Rules
from ...formats import dsh
from ...formats.dsh import Json
from .orders import Ask

PASSING_FAULTS = frozenset({"EMPTY_RESPONSE", "RATE_LIMIT", "SERVER", "TIMEOUT", "TRANSPORT"})
"""The codes of the errors that DSH retries by default."""
_SIGNS_REASONING = {"anthropic": True, "deepseek-official": False, "deepseek-account": False}
"""For any other provider, the signatures in the history decide."""
_OTHER_LEVERS = Levers(penalty=False)
"""DSH has no way to send a penalty on any route."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Route:
    provider: str
    model: str
    sampling: Sampling
    max_tokens: int | None
    has_tools: bool

    @classmethod
    def from_request(cls, request: Json) -> Self:
        return cls(
            provider=request.get("provider") or "",
            model=request.get("model") or "",
            sampling=Sampling(temperature=request.get("temperature"), effort=request.get("reasoningEffort")),
            max_tokens=request.get("maxTokens"),
            has_tools=bool(request.get("hasTools")),
        )

    @property
    def is_deepseek(self) -> bool:
        return self.provider.startswith("deepseek")

    @property
    def rules(self) -> Rules:
        signed = _SIGNS_REASONING.get(self.provider)
        return Rules(model=self.model, has_tools=self.has_tools, max_tokens=self.max_tokens, signed=signed)


class Retry:
    """The request that follows one cut, and what to send instead if the route turns it down."""

    def __init__(self, route: Route, cut: Cut, tokens_left: int | None) -> None:
        self.cut = cut
        follow_up = cut.follow_up
        # DeepSeek shows the model its earlier reasoning only in a request with tools.
        turns = follow_up.turns(reasoning_passes=route.is_deepseek and route.has_tools)
        self._messages = [
            dsh.write_notice(turn.text, "Output loop cut")
            if turn.role == "user"
            else dsh.write_reply(turn.reasoning, turn.text, route.provider, route.model)
            for turn in (turns if cut.outcome is Outcome.CONTINUE else ())
        ]
        levers = DEEPSEEK_LEVERS if route.is_deepseek else _OTHER_LEVERS
        self._extras = follow_up.rung.changes(route.sampling, levers, thinks=follow_up.thinks)
        self._max_tokens = None if tokens_left is None else max(tokens_left, MIN_RETRY_TOKENS)
        self._waits = iter(WAITS_SECONDS)

    def ask(self, wait_seconds: float = 0) -> Ask:
        changes = {
            "temperature": self._extras.temperature,
            "reasoningEffort": self._extras.effort,
            "maxTokens": self._max_tokens,
        }
        changes = {key: value for key, value in changes.items() if value is not None}
        return Ask(messages=self._messages, changes=changes, waitMs=1000 * wait_seconds)

    def instead(self, failure: Json) -> Ask | None:
        """What to send after an error that came before any output, if anything might do better."""
        if failure["code"] in PASSING_FAULTS:
            pause, asked = next(self._waits, None), failure.get("providerRetryAfterMs", 0) / 1000
            return None if pause is None or asked > MAX_RETRY_AFTER_SECONDS else self.ask(asked or pause)
        if self._extras == Sampling():
            return None
        if failure["code"] == "UNSUPPORTED_REASONING_EFFORT" and self._extras.effort:
            self._extras = dataclasses.replace(self._extras, effort=None)
        else:
            self._extras = Sampling()
        return self.ask()
