"""Replays recorded streams of real providers through the guard, and reports any difference from the unguarded reply.

python benchmarks/replay.py RECORDINGS.jsonl.xz

Each record has `id`, `dialect`, `provider`, `path`, `request` and `stream`. The recordings hold no whole replies, so
those are added up from the streams here, apart from the guard's own code. Nothing leaves loopback.
"""

import argparse
import json
import lzma
import sys
from collections import Counter
from itertools import product
from pathlib import Path

import httpx2
from common import table
from wire_support import connect, posing_as, whole

from output_loop_guard.testing import Raw, ScriptedModel

CHUNK_BYTES = 97
"""The stream is sent in pieces that end inside events, as a network's may."""
REPEATED = ("role", "id", "type", "name", "format")
"""Strings that a Chat server sends again in each chunk. All others add up."""


def read_records(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8-sig", newline="\n") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def payloads(stream):
    lines = (line.removeprefix("data:").strip() for line in stream.split("\n") if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


def add_delta(total, delta):
    for key, value in delta.items():
        known = total.get(key)
        if isinstance(value, dict):
            total[key] = add_delta(known or {}, value)
        elif key == "tool_calls" and value:
            calls = total[key] = known or []
            for call in value:
                same = next((other for other in calls if other.get("index") == call.get("index")), None)
                add_delta(same, call) if same else calls.append(call)
        elif known and value and key == "content" and type(known) is not type(value):  # Mistral mixes the two
            total[key] = [*as_parts(known), *as_parts(value)]
        elif known and value and isinstance(value, str | list) and key not in REPEATED:
            total[key] = known + value
        else:
            total[key] = value or known
    return total


def as_parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def whole_chat(chunks):
    reply, choice, message = {}, {"index": 0}, {}
    for chunk in chunks:
        if error := chunk.get("error"):
            return error.get("status_code") or error["code"], {"error": error}
        for part in chunk.get("choices") or ():
            add_delta(message, part.pop("delta", None) or {})
            choice |= {key: value for key, value in part.items() if value}
        reply |= {key: value for key, value in chunk.items() if value}
    return 200, reply | {"object": "chat.completion", "choices": [choice | {"message": message}]}


def whole_messages(events):
    message = next(event["message"] for event in events if event["type"] == "message_start")
    for event in events:
        if event["type"] == "content_block_start":
            message["content"].append(event["content_block"])
        elif event["type"] == "content_block_delta":
            delta = {key: value for key, value in event["delta"].items() if key != "type"}
            add_delta(message["content"][-1], {"citations": [delta["citation"]]} if "citation" in delta else delta)
        elif event["type"] == "message_delta":
            message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
    for block in message["content"]:
        if arguments := block.pop("partial_json", None):
            block["input"] = json.loads(arguments)
    return 200, message


def whole_responses(events):
    return 200, events[-1]["response"]


def whole_gemini(chunks):
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    candidate = chunks[-1]["candidates"][0] | {"content": {"role": "model", "parts": parts}}
    return 200, chunks[-1] | {"candidates": [candidate]}


WHOLE = {"chat": whole_chat, "messages": whole_messages, "responses": whole_responses, "gemini": whole_gemini}


def recorded_request(record, *, stream):
    """Arguments for `http.post`."""
    path, body = record["path"], dict(record["request"])
    if record["dialect"] == "gemini":
        path = f"{path}?alt=sse" if stream else path.replace("streamGenerateContent", "generateContent")
    elif not stream:
        body = {key: value for key, value in body.items() if key not in ("stream", "stream_options")}
    return {"url": path, "json": body}


def wants_stream(request):
    return "alt=sse" in request.path or request.body.get("stream")


def upstream_of(record):
    def answer(request):
        if wants_stream(request):
            data = record["stream"].encode()
            return Raw(data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
        status, body = WHOLE[record["dialect"]](payloads(record["stream"]))
        return whole(body, status)

    return answer


def without_blanks(value):
    if isinstance(value, dict):
        return {key: without_blanks(item) for key, item in value.items() if item}
    return [without_blanks(item) for item in value] if isinstance(value, list) else value


def compare(record, host, *, stream):
    """`identical`, `rebuilt` (the guard asked for a stream, and made an equal reply of it), or the difference."""
    request = recorded_request(record, stream=stream)
    with ScriptedModel(upstream_of(record)) as model:
        bare = httpx2.post(model.url + request["url"], json=request["json"])
        # The transport is told the provider's name, so that it treats the upstream as it would the real one.
        with connect(host, model.url) if host == "proxy" else posing_as(record["provider"], model.url) as http:
            guarded = http.post(**request)
    own, *sent = model.requests
    if len(sent) != 1:
        return f"{len(sent)} requests in place of 1"
    if guarded.status_code != bare.status_code:
        return f"status {guarded.status_code} in place of {bare.status_code}"
    if wants_stream(sent[0]) and not stream:
        return "rebuilt" if without_blanks(guarded.json()) == without_blanks(bare.json()) else "rebuilt differently"
    if (sent[0].path, sent[0].raw_body) != (own.path, own.raw_body):
        return "the request was changed"
    if guarded.content != bare.content:
        return f"the reply differs ({len(guarded.content)} bytes in place of {len(bare.content)})"
    return "identical"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("recordings", type=Path)
    records = read_records(parser.parse_args().recordings)
    rows, differences = [], []
    for dialect in sorted({record["dialect"] for record in records}):
        chosen = [record for record in records if record["dialect"] == dialect]
        counts = Counter()
        for record, host, stream in product(chosen, ("proxy", "transport"), (True, False)):
            result = compare(record, host, stream=stream)
            is_equal = result in ("identical", "rebuilt")
            counts[result if is_equal else "different"] += 1
            if not is_equal:
                differences.append(f"{record['id']}, {host}, {'streamed' if stream else 'whole'}: {result}")
        rows.append([dialect, len(chosen), counts["identical"], counts["rebuilt"], counts["different"]])
    table(["API", "Recordings", "Replays equal byte for byte", "Rebuilt from a stream, and equal", "Different"], rows)
    sys.exit("\n".join(differences) or 0)


if __name__ == "__main__":
    main()
