"""The process that DSH starts. It answers each JSON line on stdin with one on stdout, until stdin ends.

`hello` brings the row's config. `feed` brings chunks of a stream (the first also `open`), and may be
answered with a `cut`. `close` says how a stream ended.
"""

import json
import logging
import signal
import sys
from collections import OrderedDict
from dataclasses import dataclass

from ... import journal
from ...conversation import MAX_CHARS, MAX_MESSAGES
from ...errors import GuardError, SettingsError
from ...recovery import Recovery
from ...settings import Settings
from .stream import Json, Stream

PROTOCOL = 1
MAX_AGENTS = 1024
"""The least recently used agent's budget is forgotten past this."""

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Agent:
    recovery: Recovery
    last_human_message: str | None = None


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
        self._agents: OrderedDict[str, _Agent] = OrderedDict()
        self._streams: dict[int, Stream] = {}
        self._fed: Stream | None = None

    def answer(self, line: bytes) -> Json:
        """Never raises: the shim lets the stream through on an error, and reports it."""
        try:
            request = json.loads(line)
            return {"hello": self._hello, "feed": self._feed, "close": self._close}[request["op"]](request)
        except GuardError as error:
            return {"error": str(error)}
        except Exception as error:
            logger.exception("a request from DSH failed")
            return {"error": repr(error)}

    def record_trips(self) -> None:
        """Called after the answer is sent, so that a slow disk never delays a cut."""
        while self._fed and self._fed.decisions:
            decision = self._fed.decisions.pop(0)
            logger.info("%s: %s", decision.action, decision.loop.describe())
            journal.record(self._settings, decision, host="dsh", model=self._fed.model, session=self._fed.session)

    def _hello(self, request: Json) -> Json:
        if request["protocol"] != PROTOCOL:
            raise GuardError("the plugin and the Python package differ in version; run `loop-guard dsh install`")
        self._settings = row_settings(request["config"])
        logger.setLevel(logging.INFO if self._settings.verbose else logging.WARNING)
        logger.info("guarding with %s", self._settings)
        return {"limits": {role: {"chars": chars, "messages": MAX_MESSAGES} for role, chars in MAX_CHARS.items()}}

    def _feed(self, request: Json) -> Json:
        if opened := request.get("open"):
            self._streams[request["stream"]] = Stream(self._recovery(opened), opened)
        self._fed = stream = self._streams[request["stream"]]
        cut = stream.feed(request["chunks"])
        if cut and cut["then"] == "fail":
            stream.recovery.human_spoke()  # the turn is over, and whoever starts the next has seen the error
        return {"cut": cut}

    def _close(self, request: Json) -> Json:
        stream = self._streams.pop(request["stream"], None)
        if stream and not stream.looped:
            if request.get("finish") == "stop":
                stream.recovery.reset()
            elif request.get("finish") == "tool-calls":
                stream.recovery.healthy_step()
        return {}

    def _recovery(self, opened: Json) -> Recovery:
        agent = self._agents.pop(opened["session"], None) or _Agent(Recovery(self._settings))
        self._agents[opened["session"]] = agent
        if len(self._agents) > MAX_AGENTS:
            self._agents.popitem(last=False)
        human = next((message_id for role, message_id, _ in opened["messages"] if role == "user"), None)
        if human not in (None, agent.last_human_message):
            agent.last_human_message = human
            agent.recovery.human_spoke()
        return agent.recovery


def serve() -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for DSH, which then closes our input
    logging.basicConfig(format="output-loop-guard: %(message)s")
    child = Child()
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(json.dumps(child.answer(line)).encode() + b"\n")
        sys.stdout.buffer.flush()
        child.record_trips()
    return 0
