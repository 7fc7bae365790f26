"""Small logs in each tool's format."""

import json

from samples import BLOCK, OPENING

from output_loop_guard.cli import main

LOOPED = OPENING + BLOCK * 60


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def scan(capsys, *arguments):
    status = main(["scan", "--json", *map(str, arguments)])
    out, errors = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], errors


def dsh_log(version, text=LOOPED):
    pieces = [text[at : at + 4] for at in range(0, len(text), 4)]
    place = {"turn": 2, "step": 3}
    start = {"type": "block-start", "index": 0, "blockType": "reasoning"}
    run = {"index": 0, "dt": [10] * (len(pieces) - 1), "texts": pieces}
    message = {"message": {"content": [{"type": "reasoning", "text": text}], "source": {"model": "deepseek-x"}}}
    rows = [
        {"type": "session", "version": version, "id": "s", "createdAt": 1},
        {"type": "user/message", "data": {"content": [{"type": "text", "text": "Go."}], "source": {"kind": "user"}}},
    ]
    if version < 2:
        rows.append({"type": "assistant/chunk", "time": 0, "data": place | {"chunk": start}})
    if version == 0:
        rows.append({"type": "reasoning-chunks", "seq0": 3, "time0": 1000, "data": place | run})
    elif version == 1:
        deltas = ({"type": "reasoning-delta", "index": 0, "text": piece} for piece in pieces)
        rows += [
            {"type": "assistant/chunk", "time": 10 * n, "data": place | {"chunk": delta}}
            for n, delta in enumerate(deltas)
        ]
    else:
        message["stream"] = [
            {"type": "chunk", "time": 0, "chunk": start},
            {"type": "reasoning-chunks", "time0": 5, **run},
        ]
    return [*rows, {"type": "assistant/message", "data": place | message}]


def _claude(reply, block):
    return {"type": "assistant", "message": {"id": reply, "model": "claude-x", "role": "assistant", "content": [block]}}


CLAUDE_CODE = [
    {"type": "queue-operation", "sessionId": "s"},
    {"type": "user", "message": {"role": "user", "content": "Go."}},
    _claude("a", {"type": "thinking", "thinking": LOOPED}),  # a signed summary, which the live guard leaves too
    _claude("a", {"type": "tool_use", "name": "Read", "input": {"path": "a"}}),
    {"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "content": "Empty."}]}},
    _claude("b", {"type": "text", "text": "Writing."}),
    _claude("b", {"type": "tool_use", "name": "Write", "input": {"content": LOOPED}}),
]


def _codex(**payload):
    return {"timestamp": "2027-01-01T00:00:00Z", "type": "response_item", "payload": payload}


CODEX = [
    {"type": "session_meta", "payload": {"id": "s"}},
    {"type": "turn_context", "payload": {"model": "gpt-x"}},
    _codex(type="message", role="user", content=[{"type": "input_text", "text": "<environment_context/>"}]),
    _codex(type="message", role="user", content=[{"type": "input_text", "text": "Go."}]),
    _codex(type="reasoning", summary=[], content=None),
    _codex(type="custom_tool_call", input="*** Begin Patch"),
    _codex(type="custom_tool_call_output", output="Done."),
    {"type": "event_msg", "payload": {"type": "agent_reasoning", "text": LOOPED}},
    _codex(type="reasoning", summary=[], content=[{"type": "reasoning_text", "text": LOOPED}]),
]
