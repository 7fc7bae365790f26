"""Small logs in each tool's format."""

import csv
import io
import json

from samples import BLOCK, OPENING

from output_loop_guard.cli import main

LOOPED = OPENING + BLOCK * 120


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def scan(capsys, *arguments):
    status = main(["scan", "--json", *map(str, arguments)])
    out, errors = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], errors


def scan_rows(capsys, folder, rows, *arguments):
    (folder / "rows.jsonl").write_bytes(jsonl(rows))
    return scan(capsys, folder / "rows.jsonl", *arguments)


def printed(capsys, *arguments):
    """The exit status, and what a person sees without --json."""
    status = main(["scan", *map(str, arguments)])
    return status, capsys.readouterr().out


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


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


def claude_reply(reply, block):
    return {"type": "assistant", "message": {"id": reply, "model": "claude-x", "role": "assistant", "content": [block]}}


CLAUDE_CODE = [
    {"type": "queue-operation", "sessionId": "s"},
    {"type": "user", "message": {"role": "user", "content": "Go."}},
    claude_reply("a", {"type": "thinking", "thinking": LOOPED, "signature": "c2ln" * 60}),
    claude_reply("a", {"type": "tool_use", "name": "Read", "input": {"path": "a"}}),
    {"type": "user", "message": {"role": "user", "content": [{"type": "tool_result", "content": "Empty."}]}},
    claude_reply("b", {"type": "text", "text": "Writing."}),
    claude_reply("b", {"type": "tool_use", "name": "Write", "input": {"content": LOOPED}}),
]


def codex_item(**payload):
    return {"timestamp": "2027-01-01T00:00:00Z", "type": "response_item", "payload": payload}


CODEX = [
    {"type": "session_meta", "payload": {"id": "s"}},
    {"type": "turn_context", "payload": {"model": "gpt-x"}},
    codex_item(type="message", role="user", content=[{"type": "input_text", "text": "<environment_context/>"}]),
    codex_item(type="message", role="user", content=[{"type": "input_text", "text": "Go."}]),
    codex_item(type="reasoning", summary=[], content=None),
    codex_item(type="custom_tool_call", name="apply_patch", call_id="c", input="*** Begin Patch"),
    codex_item(type="custom_tool_call_output", call_id="c", output="Done."),
    {"type": "event_msg", "payload": {"type": "agent_reasoning", "text": LOOPED}},
    codex_item(type="reasoning", summary=[], content=[{"type": "reasoning_text", "text": LOOPED}]),
]
