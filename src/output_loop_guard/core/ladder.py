"""How a retry's sampling differs from the request that looped. Each change holds for that one request."""

from dataclasses import dataclass

MIN_THINKING_TOKENS = 1024
"""The smallest thinking budget that the Messages API takes."""
_HIGH_EFFORTS = (None, "medium", "high", "xhigh", "max")
"""Efforts that can be lowered. An unset one counts, since upstreams default to medium or high."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Sampling:
    """The values that a request has, or the ones to change. `None` is unset."""

    temperature: float | None = None
    frequency_penalty: float | None = None
    penalty_tokens: int | None = None
    """How many of the last tokens the penalty counts."""
    effort: str | None = None
    thinking_tokens: int | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Levers:
    """What an upstream takes and acts on."""

    temperature: bool = True
    temperature_while_thinking: bool = True
    penalty: bool = True
    penalty_window: bool = False
    """It can be told how far back the penalty counts. Others count the whole reply."""
    unset_effort: bool = True
    """It takes an effort although the client sent none."""


DEEPSEEK_LEVERS = Levers(temperature_while_thinking=False, penalty=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class Rung:
    """One way to ask again."""

    prefill: bool = False
    """Have the model continue its own healthy text, with no notice, where the upstream allows it."""
    min_temperature: float | None = None
    min_frequency_penalty: float | None = None
    penalty_tokens: int = 256
    whole_reply_penalty: bool = False
    """Also send the penalty where it counts the whole reply, although a long one may then drift into nonsense."""
    less_thinking: bool = False
    """Lower the effort. Thinking is never turned off: DeepSeek rejects a later step that has a gap in it."""

    def changes(self, asked: Sampling, levers: Levers, *, thinks: bool) -> Sampling:
        """What to send in place of `asked`. `thinks` is whether the model has reasoned in this reply."""
        takes_temperature = levers.temperature and (levers.temperature_while_thinking or not thinks)
        takes_penalty = levers.penalty and (levers.penalty_window or self.whole_reply_penalty)
        penalty = _raised(asked.frequency_penalty, self.min_frequency_penalty) if takes_penalty else None
        windowed = penalty and levers.penalty_window and asked.penalty_tokens is None
        # Where sampling has no effect on thinking, a lower effort is the only lever, so it does not wait.
        less = thinks and (self.less_thinking or not levers.temperature_while_thinking)
        lowers_effort = less and asked.effort in _HIGH_EFFORTS and (asked.effort or levers.unset_effort)
        return Sampling(
            temperature=_raised(asked.temperature, self.min_temperature) if takes_temperature else None,
            frequency_penalty=penalty,
            penalty_tokens=self.penalty_tokens if windowed else None,
            effort="low" if lowers_effort and not asked.thinking_tokens else None,
            thinking_tokens=MIN_THINKING_TOKENS
            if less and (asked.thinking_tokens or 0) > MIN_THINKING_TOKENS
            else None,
        )


def _raised(asked: float | None, least: float | None) -> float | None:
    """An unset value is raised too, since a local server may default to greedy decoding."""
    return least if least is not None and (asked is None or asked < least) else None


LADDER = (
    Rung(prefill=True, min_temperature=1.0, min_frequency_penalty=0.5),
    Rung(min_temperature=1.0, min_frequency_penalty=0.5, whole_reply_penalty=True, less_thinking=True),
)
"""The first retry takes the first rung. The top rung is saved for the last of several retries.

A prefill comes first because it leaves the model nothing to reply to, and no reason to start its answer again.
"""
