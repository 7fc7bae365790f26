"""The process that DSH starts. It answers each JSON line on stdin with one on stdout, until stdin ends.

A request's `op` is one of these:

    hello    brings the row's config
    open     starts a model call, and brings the messages that are new since the agent's last one
    feed     brings chunks of a call
    close    says that a call is over
    status   asks for the text of `/loop-guard`
    forget   says that DSH has let go of an agent

`open` and `feed` are answered with `Orders`. Any request may be answered with an `error`.
"""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ...core.trip import Trip
from ...errors import GuardError, SettingsError
from ...formats.dsh import Json
from ...settings import Settings
from .. import journal
from . import report
from .agent import Agent
from .call import ModelCall
from .orders import Orders
from .route import Route

PROTOCOL = 2

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _OpenCall:
    session: str
    agent: Agent
    call: ModelCall


@dataclass(frozen=True, slots=True)
class _Unrecorded:
    trip: Trip
    session: str
    model: str


def row_settings(config: object) -> Settings:
    """The settings in a DSH row. `command` is the shim's: it says how to start this process."""
    if isinstance(config, dict):
        config = dict(config)
        command = config.pop("command", None)
        if not all(isinstance(part, str) for part in (command if isinstance(command, list) else [command or ""])):
            raise SettingsError(f"command must be a path or a list of arguments, not {command!r}")
    return Settings.from_mapping(config)  # type: ignore[arg-type]


class Child:
    def __init__(self) -> None:
        self._settings = Settings()
        self._agents: dict[str, Agent] = {}
        self._calls: dict[int, _OpenCall] = {}
        self._unrecorded: list[_Unrecorded] = []
        self._handlers: dict[str, Callable[[Json], Mapping[str, object]]] = {
            "hello": self._hello,
            "open": self._open,
            "feed": self._feed,
            "close": self._close,
            "status": self._status,
            "forget": self._forget,
        }

    def answer(self, line: bytes) -> Mapping[str, object]:
        """Never raises: the shim lets the stream through on an error, and reports it."""
        try:
            request = json.loads(line)
            return self._handlers[request["op"]](request)
        except GuardError as error:
            return {"error": str(error)}
        except Exception as error:
            logger.exception("a request from DSH failed")
            return {"error": repr(error)}

    def record_trips(self) -> None:
        """Called after the answer is sent, so that a slow disk never delays a cut."""
        entries, self._unrecorded = self._unrecorded, []
        for entry in entries:
            journal.record(self._settings, entry.trip, host="dsh", model=entry.model, session=entry.session)

    def _hello(self, request: Json) -> Json:
        if request["protocol"] != PROTOCOL:
            raise GuardError("the plugin and the Python package differ in version; run `loop-guard dsh install`")
        self._settings = row_settings(request["config"])
        logger.setLevel(logging.INFO if self._settings.verbose else logging.WARNING)
        logger.info("guarding with %s", self._settings)
        return {"ready": True}

    def _open(self, request: Json) -> Orders:
        session, route = request["session"], Route.from_request(request["request"])
        agent = self._agent(session)
        if request.get("purpose"):
            self._calls[request["call"]] = _OpenCall(session, agent, agent.summary_call(route))
            return {}
        verdict = agent.before_step(request["turn"], request["messages"])
        opened = self._calls[request["call"]] = _OpenCall(session, agent, agent.step_call(route))
        return self._with_trips(verdict.orders, opened, filter(None, [verdict.trip]))

    def _feed(self, request: Json) -> Orders:
        opened = self._calls.pop(request["call"])  # after a fault the shim says no more about this call
        call = opened.call
        known = len(call.reply.trips)
        orders = call.feed(request["chunks"])
        self._calls[request["call"]] = opened
        if call.failure:
            opened.agent.fail_turn(call.failure)
        return self._with_trips(orders, opened, call.reply.trips[known:])

    def _close(self, request: Json) -> Json:
        self._calls.pop(request["call"], None)
        return {}

    def _status(self, request: Json) -> Json:
        agent = self._agents.get(request["session"]) or Agent(self._settings)
        return {"text": report.status(self._settings, agent.trip_count, agent.recent_trips)}

    def _forget(self, request: Json) -> Json:
        self._agents.pop(request["session"], None)
        return {}

    def _agent(self, session: str) -> Agent:
        if session not in self._agents:
            self._agents[session] = Agent(self._settings)
        return self._agents[session]

    def _with_trips(self, orders: Orders, opened: _OpenCall, trips: Iterable[Trip]) -> Orders:
        for trip in trips:
            opened.agent.note(trip)
            self._unrecorded.append(_Unrecorded(trip, opened.session, opened.call.route.model))
            orders.setdefault("trips", []).append(report.shown(trip))
        return orders


def _is_no_trip(record: logging.LogRecord) -> bool:
    """The shim prints the line for a trip, since only it knows what else DSH is writing to stderr just then."""
    return not any(isinstance(argument, Trip) for argument in record.args or ())


def serve() -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for DSH, which then closes our input
    logging.basicConfig(format="output-loop-guard: %(message)s")
    journal.logger.addFilter(_is_no_trip)
    child = Child()
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(json.dumps(child.answer(line)).encode() + b"\n")
        sys.stdout.buffer.flush()
        child.record_trips()
    return 0
