"""Replies for the scripted model, and ways to look at what it was sent."""

import json
import time

from samples import BLOCK, OPENING

from output_loop_guard.testing import Reasoning, Reply, Text, ToolCall

ANSWER = Reply(Text("All done."))
LOOPS = {
    "reasoning": Reply(Reasoning(OPENING, loop=BLOCK)),
    "text": Reply(Text(OPENING, loop=BLOCK)),
    "tool": Reply(
        ToolCall(
            '{"file_path": "half.txt", "content": ' + json.dumps(OPENING)[:-1],
            loop=json.dumps(BLOCK)[1:-1],
            name="write",
        )
    ),
}


def call(name, **arguments):
    return ToolCall(json.dumps(arguments), name=name)


def history(request):
    """All the text in a request's messages."""

    def strings(value):
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from strings(item)

    return "\n".join(strings(request.body["messages"])).replace("\\n", "\n")


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value
