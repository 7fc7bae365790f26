"""One table of scenarios for every host and every API: what the model does, and what the user must receive.

A host runs `scenario.script()` as its model, sends `scenario.prompt`, and hands what came out to `scenario.check`.
"""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from samples import BLOCK, OPENING, prose
from scripts import call

from output_loop_guard.testing import Reasoning, Reply, Text, ToolCall

PROMPT = "Fix the import."
CHUNK_CHARS = 40


@dataclass
class Received:
    text: str
    calls: list
    """Pairs of a name and parsed arguments."""
    error: str | None
    requests: int
    """How many the model answered for this one reply. Those that follow a tool's result do not count."""


@dataclass(frozen=True)
class Scenario:
    name: str
    replies: list[Reply | Callable]
    """One for each attempt; the last is repeated. A function gets the text that the model's history ends with."""
    text: str | re.Pattern = ""
    calls: list = field(default_factory=list)
    error: str | None = None
    requests: int | None = None
    prompt: str = PROMPT
    settings: dict = field(default_factory=dict)
    needs: frozenset = frozenset()
    """`tools`; `roles`, without which no notice is given; `reasoning` in a block of its own."""

    def __str__(self):
        return self.name

    def script(self):
        attempts = itertools.count()

        def answer(request):
            reply = self.replies[min(next(attempts), len(self.replies) - 1)]
            return reply if isinstance(reply, Reply) else reply(history_end(request, self.prompt))

        return answer

    def check(self, received):
        if self.error:
            assert self.error in (received.error or "")
        else:
            assert received.error is None
            assert (
                self.text.fullmatch(received.text) if isinstance(self.text, re.Pattern) else received.text == self.text
            )
        assert received.calls == self.calls
        assert self.requests in (None, received.requests)


def history_end(request, prompt):
    """The model's own last words in a request. An API with no roles has them at the end of the prompt."""
    said = [text for role, text in request.turns if role == "assistant"]
    return said[-1] if said else request.turns[-1][1].partition(prompt)[2]


def says(*blocks, **options):
    return Reply(*(Text(b) if isinstance(b, str) else b for b in blocks), chunk_chars=CHUNK_CHARS, **options)


def resumes(text):
    """A model that goes on from exactly where its history ends."""
    return lambda told: says(text.removeprefix(told))


def cut_text(before, unit, after):
    """One copy is kept. A stream has shown a few more by the time of the cut."""
    return re.compile(f"{re.escape(before)}(?:{re.escape(unit)}){{1,{1 + 1000 // len(unit)}}}{re.escape(after)}")


def write(path, content):
    return call("write", file_path=path, content=content)


def written(*files):
    return [("write", {"file_path": path, "content": content}) for path, content in files]


TOOLS, ROLES, REASONING = (frozenset({name}) for name in ("tools", "roles", "reasoning"))
FINDINGS = "".join(f"Finding {number}: {prose(70, number)}.\n" for number in range(1, 5))
LAST_FINDING = "Finding 5: the plugin path is never set."
TEXT_LOOP = says(Text(FINDINGS, loop=BLOCK))
REASONING_LOOP = says(Reasoning(OPENING, loop=BLOCK))
TOOL_LOOP = ToolCall('{"file_path": "b.txt", "content": "', loop=json.dumps(BLOCK)[1:-1], name="write")
ALL_FINDINGS = cut_text(FINDINGS, BLOCK, LAST_FINDING)
LABELS = "positive\n" * 149 + "negative\n"
LONG = OPENING + BLOCK * 540 + "The end."
ONLY_COPIES = "positive\n" * 3000
CODE = "Here is the fix:\n\n```python\nimport os\nimport sys\n\n"
CODE_LINE = "print(os.environ.get('PLUGIN_PATH'))\n"
TABLE_HEAD = "| Module | Imported by | Time in milliseconds | Notes on what it loads at start |\n|---|---|---|---|\n"
FIRST_TABLE = TABLE_HEAD + "| config | main | 12 | reads the file |\n\n" + OPENING
SECOND_TABLE = TABLE_HEAD + "| plugins | config | 80 | scans the path |\n"
DOCUMENT = json.dumps({"results": [{"id": number, "label": "positive"} for number in range(20)]}, indent=1)
FILES = [("a.txt", "first"), ("b.txt", BLOCK * 200), ("c.txt", "third")]
THREE_CALLS = says(*(write(*file) for file in FILES))

SCENARIOS = [
    Scenario("healthy", [says(Reasoning(prose(900)), prose(3000, 1))], prose(3000, 1), requests=1),
    # A true loop, and each thing that a model may do next.
    Scenario("reasoning loop", [REASONING_LOOP, says("All done.")], "All done.", requests=2, needs=REASONING),
    Scenario("text loop, goes on", [TEXT_LOOP, says(LAST_FINDING)], ALL_FINDINGS, requests=2),
    Scenario("text loop, twice", [TEXT_LOOP, says(Text(loop=BLOCK)), says(LAST_FINDING)], ALL_FINDINGS, requests=3),
    Scenario("text loop, restates a copy", [TEXT_LOOP, says(BLOCK + LAST_FINDING)], ALL_FINDINGS),
    Scenario("text loop, restarts", [TEXT_LOOP, says(FINDINGS + LAST_FINDING)], ALL_FINDINGS),
    Scenario(
        "text loop, apologises", [TEXT_LOOP, says("Sorry about that. " + LAST_FINDING)], ALL_FINDINGS, needs=ROLES
    ),
    Scenario(
        "text loop, apologises and restarts",
        [TEXT_LOOP, says("Entschuldigung, noch einmal von vorn.\n\n" + FINDINGS + LAST_FINDING)],
        ALL_FINDINGS,
    ),
    Scenario(
        "text loop, thinks again", [TEXT_LOOP, says(Reasoning("Hm."), LAST_FINDING)], ALL_FINDINGS, needs=REASONING
    ),
    Scenario(
        "a reopened fence",
        [says(Text(CODE, loop=CODE_LINE)), says("```python\nsys.exit()\n```\n")],
        cut_text(CODE, CODE_LINE, "sys.exit()\n```\n"),
        needs=ROLES,
    ),
    Scenario(
        "a second table opens like the first",
        [says(Text(FIRST_TABLE, loop=BLOCK)), says(SECOND_TABLE)],
        cut_text(FIRST_TABLE, BLOCK, SECOND_TABLE),
    ),
    Scenario(
        "a loop at the token limit",
        [says(FINDINGS + BLOCK * 40, truncated=True), says(LAST_FINDING)],
        ALL_FINDINGS,
        requests=2,
    ),
    Scenario(
        "JSON is written afresh",
        [says(Text('{"results": [\n', loop='{"id": 1, "label": "positive"},\n')), says(DOCUMENT)],
        DOCUMENT,
        prompt="Label the reviews. Answer in JSON.",
    ),
    # Finite repetition.
    Scenario("short repetition is never touched", [says(LABELS), says("No.")], LABELS, requests=1),
    Scenario("long repetition, rewritten", [says(LONG)], LONG, needs=ROLES),
    Scenario("long repetition, resumed", [resumes(LONG)], LONG),
    Scenario("nothing but copies, rewritten", [says(ONLY_COPIES)], ONLY_COPIES),
    Scenario("nothing but copies, resumed", [resumes(ONLY_COPIES)], ONLY_COPIES),
    Scenario("long repetition after a loop, rewritten", [REASONING_LOOP, says(LONG)], LONG, needs=REASONING),
    Scenario("long repetition after a loop, resumed", [REASONING_LOOP, resumes(LONG)], LONG, needs=REASONING),
    Scenario("insisted reasoning", [says(Reasoning(BLOCK * 135), "Yes.")], "Yes.", needs=REASONING),
    # Loops that do not end.
    Scenario("always loops in reasoning", [REASONING_LOOP], error="Output loop", requests=3, needs=REASONING),
    Scenario("always loops in text", [TEXT_LOOP], error="Output loop", requests=3),
    Scenario(
        "insists up to the token limit", [says(FINDINGS + BLOCK * 100, truncated=True)], error="Output loop", requests=3
    ),
    # Calls.
    Scenario(
        "tool loop",
        [says(TOOL_LOOP), says(write("b.txt", "short"))],
        calls=written(("b.txt", "short")),
        requests=2,
        needs=TOOLS,
    ),
    Scenario(
        "a repetitive file after a loop",
        [REASONING_LOOP, says(write(*FILES[1]))],
        calls=written(FILES[1]),
        needs=TOOLS | REASONING,
    ),
    Scenario("three calls, all made again", [THREE_CALLS], calls=written(*FILES), needs=TOOLS),
    Scenario(
        "three calls, the rest made again",
        [THREE_CALLS, says(*THREE_CALLS.blocks[1:])],
        calls=written(*FILES),
        needs=TOOLS,
    ),
    Scenario(
        "a flood of calls",
        [says(*[write("a.txt", "again")] * 120)],
        re.compile(r"\[.*the repeats were not.*\]"),
        written(("a.txt", "again")),
        requests=1,
        needs=TOOLS,
    ),
    Scenario(
        "forty different calls",
        [says(*(write(f"{number}.txt", "same") for number in range(40)))],
        calls=written(*((f"{number}.txt", "same") for number in range(40))),
        requests=1,
        needs=TOOLS,
    ),
]
