"""The request that asks again: the client's own, plus the healthy text so far and the notice."""

import dataclasses

from ..notices import unfinished_call
from ..recovery import Decision
from ..text import well_formed
from .attempt import Attempt, Block
from .dialect import Dialect, Json, Retry
from .quirks import Quirks
from .restated import new_part

_OPTIONAL_FIELDS = (
    "temperature",
    "frequency_penalty",
    "reasoning_effort",
    "reasoning_content",
    "output_config",
    "thinking",
    "signature",
)


class FollowUp:
    def __init__(self, dialect: Dialect, changes: Json) -> None:
        self._dialect = dialect
        self._changes = changes
        self._reasoning = self._notice = ""
        self._retry: Retry | None = None
        self.text = ""
        """The healthy visible text of all attempts."""

    @property
    def asked(self) -> bool:
        return self._retry is not None

    @property
    def prefills(self) -> bool:
        return self._retry is not None and self._retry.notice is None

    def after(self, attempt: Attempt, looped: Block, decision: Decision, quirks: Quirks, *, document: bool) -> bytes:
        keep = decision.loop.keep

        def healthy(block: Block) -> int:
            return keep if block is looped else block.size

        if not quirks.signed_thinking:
            self._reasoning += new_part(self._reasoning, attempt.text("reasoning", healthy))
        text = self.text + new_part(self.text, attempt.text("text", healthy), spaced=not self.prefills)
        self.text = "" if document else text
        if looped.channel == "tool":
            text = f"{text}\n{unfinished_call(self._dialect.tool_names[looped.key], looped.text[:keep])}".lstrip()
        prefill = decision.rung.prefill and quirks.prefill and looped.channel == "text" and not document
        self._retry = Retry(
            reasoning=well_formed(self._reasoning),
            # A token begins with its space, so a model that must go on after one writes nonsense.
            text=well_formed(text.rstrip() if prefill else text),
            notice=None if prefill else decision.notice,
            rung=decision.rung,
            refused=quirks.refuses | (self._retry.refused if self._retry else frozenset()),
            penalty_window=quirks.penalty_window,
        )
        self._notice = decision.notice
        return self._dialect.retry_request(self._retry, self._changes)

    def without_refused(self, error_body: bytes) -> bytes | None:
        """The last request again: with no prefill, and less the optional fields that the refusal names."""
        named = {name for name in _OPTIONAL_FIELDS if name.encode() in error_body}
        if self._retry is None or (named <= self._retry.refused and not self.prefills):
            return None
        self._retry = dataclasses.replace(self._retry, notice=self._notice, refused=self._retry.refused | named)
        return self._dialect.retry_request(self._retry, self._changes)
