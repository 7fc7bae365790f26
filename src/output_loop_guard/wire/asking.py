"""The requests that go upstream: the client's own, the retry after a cut, and what to try when one is turned down."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.cut import Cut, Outcome
from ..core.follow_up import Turn
from ..core.ladder import Sampling
from ..core.recovery import MAX_RETRY_AFTER_SECONDS, WAITS_SECONDS
from ..core.reply import MIN_RETRY_TOKENS
from ..formats.body import Changes, Path
from ..formats.dialect import Dialect
from ..formats.jsonio import Json, count
from ..text import estimate_tokens
from .quirks import Quirks, quirks_for
from .request import Request, is_signed

_REASONING_FIELD = "reasoning_field"
_REASONING_WORDS = (b"reasoning_content", b"signature")
_EXTRAS = frozenset({_REASONING_FIELD, *(field.name for field in dataclasses.fields(Sampling))})
"""What a retry adds, and can do without."""
_NOT_ABOUT_THE_BODY = (401, 408, 429)


@dataclass(frozen=True, slots=True)
class Ask:
    """A request for the host to send."""

    body: bytes
    wait_seconds: float = 0.0
    is_retry: bool = False
    """It follows a cut. If it cannot be sent, the client is told by the guard and not by its HTTP library."""


class Asker:
    def __init__(self, request: Request, dialect: Dialect) -> None:
        self.quirks: Quirks = quirks_for(request.address, dialect.model, dialect.NAMES_ITS_SERVER or request.server)
        self.may_rewrite = not is_signed(request.headers)
        self.standing: Changes = {}
        """Changes that every request of this exchange has: those that make it a stream."""
        self.sampling: Json = {}
        """The fields of the last retry that differ from the client's, by their names in the API."""
        self.prefills = False
        self.added_tokens = 0
        """An estimate of what the last request has in its conversation beyond the client's."""
        self._request = request
        self._dialect = dialect
        self._own_body = dialect.body.changed({}) if dialect.is_corrected and self.may_rewrite else request.body
        self._first_body = self._own_body
        self._same_request = False
        self._cut: Cut | None = None
        self._max_tokens: int | None = None
        self._refused: frozenset[str] = frozenset()
        self._prefill_refused = False
        self._waits = 0
        limit = count(self._asked(dialect.FIELDS.max_tokens))
        self.max_tokens = limit if limit and limit > 0 else None
        """The client's own limit. Some servers take -1 for none."""
        self.sent_max_tokens = self.max_tokens
        """The limit of the request under way."""

    @property
    def is_untouched(self) -> bool:
        """Whether the request under way is the client's own, so that any answer to it is the client's to see."""
        return self._cut is None and self._first_body is self._own_body

    def learn(self, server: str) -> None:
        """Take the `Server` header of a response."""
        if server and server != self._request.server and not self._dialect.NAMES_ITS_SERVER:
            self.quirks = quirks_for(self._request.address, self._dialect.model, server)

    def first(self, notice: str = "") -> Ask:
        """`notice` goes last, so that the upstream's cache of the conversation still holds."""
        added = self._dialect.add_turns([Turn("user", notice)], reasoning_field=False) if notice else {}
        changes = self.standing | added
        self._first_body = self._dialect.body.changed(changes) if changes else self._own_body
        return Ask(self._first_body)

    def original(self) -> Ask:
        """The client's own request, as if nothing had gone before."""
        self.standing, self._cut = {}, None
        return self.first()

    def after(self, cut: Cut, max_tokens: int | None, *, signed: bool = False) -> Ask:
        """`signed`: the reasoning is signed, and a signature holds only for the request that the client knows."""
        self._same_request = not self.may_rewrite or (signed and cut.outcome is Outcome.RESTART)
        self._cut, self._max_tokens, self._waits = cut, max_tokens, 0
        return Ask(self._retry_body(cut), is_retry=True)

    def instead(self, status: int, headers: Mapping[str, str], body: bytes) -> Ask | None:
        """What to send after an error, if anything might do better. Status 0 is a connection that failed."""
        refused = 400 <= status < 500 and status not in _NOT_ABOUT_THE_BODY
        if self._cut is None:
            if self.is_untouched or not (refused or status in (500, 501)):
                return None
            return self.original()
        if refused:
            return self._with_fewer_extras(self._cut, body)
        if status in (0, 408, 429) or status >= 500:
            return self._after_a_wait(self._cut, headers.get("retry-after", ""))
        return None

    def _after_a_wait(self, cut: Cut, retry_after: str) -> Ask | None:
        asked = float(retry_after) if retry_after.replace(".", "", 1).isdecimal() else None
        if self._waits == len(WAITS_SECONDS) or (asked or 0) > MAX_RETRY_AFTER_SECONDS:
            return None
        self._waits += 1
        return Ask(self._retry_body(cut), WAITS_SECONDS[self._waits - 1] if asked is None else asked, is_retry=True)

    def _with_fewer_extras(self, cut: Cut, error: bytes) -> Ask | None:
        """Leave out what the refusal names. If it names nothing, leave out all that is ours but the notice."""
        sent = self._retry_body(cut)
        named = {name for name, (path, _) in self._levers(cut).items() if path[-1].encode() in error}
        if any(word in error for word in _REASONING_WORDS) and _REASONING_FIELD not in self._refused:
            named.add(_REASONING_FIELD)
        self._refused |= named or _EXTRAS
        self._prefill_refused |= not named
        self.standing = self.standing if named else {}
        body = self._retry_body(cut)
        if body == sent:
            return self._with_fewer_extras(cut, b"") if named else None
        return Ask(body, is_retry=True)

    def _retry_body(self, cut: Cut) -> bytes:
        if self._same_request:
            return self._first_body
        changes: Changes = dict(self._levers(cut).values())
        self.sampling = {".".join(path): value for path, value in changes.items()}
        if cut.outcome is Outcome.CONTINUE:
            changes |= self._turns(cut) | self._token_limit(changes)
        return self._dialect.body.changed(self.standing | changes) if self.standing or changes else self._own_body

    def _turns(self, cut: Cut) -> Changes:
        follow_up, dialect, quirks = cut.follow_up, self._dialect, self.quirks
        takes_prefill = quirks.prefill and dialect.can_prefill and not self._prefill_refused
        self.prefills = (takes_prefill and follow_up.rung.prefill and follow_up.can_prefill) or not dialect.has_roles
        has_field = quirks.reasoning_field != "refused" and _REASONING_FIELD not in self._refused
        passes = has_field and quirks.reasoning_field == "passed-with-tools" and dialect.has_tools
        turns = follow_up.prefill() if self.prefills else follow_up.turns(reasoning_passes=passes)
        self.added_tokens = sum(estimate_tokens(turn.text + turn.reasoning) for turn in turns)
        return dialect.add_turns(turns, reasoning_field=has_field)

    def _token_limit(self, changes: Changes) -> Changes:
        """What is left of the client's limit. APIs want it above a thinking budget."""
        fields = self._dialect.FIELDS
        if self._max_tokens is None or (limit := self.max_tokens) is None:
            return {}
        thinking = count(next((changes[p] for p in fields.thinking_tokens if p in changes), None))
        thinking = thinking or count(self._asked(fields.thinking_tokens)) or 0
        left = self.sent_max_tokens = min(limit, max(self._max_tokens, thinking + 1, MIN_RETRY_TOKENS))
        return {path: left for path in fields.max_tokens if self._dialect.body.get(*path) is not None}

    def _levers(self, cut: Cut) -> dict[str, tuple[Path, object]]:
        """The sampling changes that have a field in this API and were not refused, by their names in `Sampling`."""
        places = {field.name: getattr(self._dialect.FIELDS, field.name) for field in dataclasses.fields(Sampling)}
        if self.quirks.effort_field in places["effort"]:
            places["effort"] = [self.quirks.effort_field, *places["effort"]]
        asked = {name: self._asked(paths) for name, paths in places.items()}
        typed = {
            name: value for name, value in asked.items() if isinstance(value, str if name == "effort" else int | float)
        }
        levers = dataclasses.replace(
            self.quirks.levers, penalty_window=self.quirks.levers.penalty_window and bool(places["penalty_tokens"])
        )
        wanted = cut.follow_up.rung.changes(Sampling(**typed), levers, thinks=cut.follow_up.thinks)  # type: ignore[arg-type]
        return {
            name: (self._place(places[name]), value)
            for name, value in dataclasses.asdict(wanted).items()
            if value is not None and places[name] and name not in self._refused
        }

    def _asked(self, paths: Iterable[Path]) -> Any:
        return next((value for path in paths if (value := self._dialect.body.get(*path)) is not None), None)

    def _place(self, paths: list[Path]) -> Path:
        """The field that the client uses, or else one in an object that it uses, or else the first."""
        body = self._dialect.body
        return max(paths, key=lambda path: (body.get(*path) is not None, body.get(path[0]) is not None))
