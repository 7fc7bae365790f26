"""How often a real model's answer ends well after a cut, for each way to ask again.

    python benchmarks/recovery.py http://127.0.0.1:8080/v1 benchmarks/prompts/set-aside.txt --ways default no-penalty

Each prompt runs once unguarded, with greedy decoding. It loops if it reaches the token limit and its end compresses
to under a quarter. That recorded stream is then the first attempt for every way, so that all ways meet the same loops.
An answer ends well if the model stops by itself, its end does not repeat, and it holds no chatter. None of these
measures uses the guard's own rules. A key is read from OPENAI_API_KEY.
"""

import argparse
import dataclasses
import json
import logging
import os
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import httpx2

from output_loop_guard import Settings
from output_loop_guard.core.ladder import LADDER, Rung
from output_loop_guard.core.recovery import Recovery
from output_loop_guard.formats.registry import dialect_for
from output_loop_guard.hosts.relay import Faults, Relay, Upstream
from output_loop_guard.transport import GuardTransport
from output_loop_guard.wire import Request, start


@dataclass(frozen=True)
class Way:
    ladder: tuple[Rung, ...]
    notice: str | None = None


def ladder_with(**changes):
    return tuple(dataclasses.replace(rung, **changes) for rung in LADDER)


WAYS = {
    "default": Way(LADDER),
    "notice": Way(ladder_with(prefill=False)),
    "no-penalty": Way(ladder_with(prefill=False, min_frequency_penalty=None)),
    "prefill-no-penalty": Way(ladder_with(min_frequency_penalty=None)),
    "plain": Way((Rung(),), "You are repeating yourself. Continue."),
}

OPENING_CHARS = 200
"""A reply to the notice stands this near the start of a retry."""
SAME_START_CHARS = 30
"""An answer that has this much of its own opening a second time has started again."""
CHATTER = re.compile(
    r"\b(sorry|apolog\w+|repeat\w*|repetit\w+|restat\w+|preamble|cut off|continue|continuation|rewrit\w+|revised"
    r"|updated|reply|response|request|task|(next|remaining|previous|last) (part|sentence)s?|same language"
    r"|here('s| is| are)|you('d)? like|let me know|i('m| am) (ready|here|happy|glad)|i('ll| will|'d)|understood)\b"
    r"|抱歉|重复|继续",
    re.IGNORECASE,
)
"""Words with which a model talks about its answer. A story can use them too, and chatter can do without them."""


@dataclass(frozen=True)
class Stream:
    text: str
    finish: str
    tokens: int
    """The number of deltas, which are about a token each."""

    @classmethod
    def of(cls, body):
        lines = body.split(b"\n")[:-1]  # the guard may hang up in the middle of a line
        events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:") and b"{" in line]
        choices = [choice for event in events for choice in event.get("choices") or ()]
        deltas = [text for choice in choices if (text := (choice.get("delta") or {}).get("content"))]
        finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), "error")
        return cls("".join(deltas), finish, len(deltas))


def repeats(text):
    tail = text[-1500:].encode()
    return len(tail) > 400 and len(zlib.compress(tail, 9)) < len(tail) / 4


def chatter(answer, first, retries):
    """The sentences that the user got from the opening of a retry, and that talk about the answer."""
    sentences = [found.strip() for text in retries for found in re.findall(r"[^.!?:\n。！]+", text[:OPENING_CHARS])]
    return [found for found in sentences if CHATTER.search(found) and found in answer and found not in first]


def starts_again(answer, first):
    """Whether the answer's opening comes again in the part that the retries added."""
    kept = os.path.commonprefix([answer, first])  # noqa: RUF071 (these are texts, not paths)
    return first[:SAME_START_CHARS] in answer[len(kept) :]


class Bench:
    def __init__(self, args):
        self.args = args
        self.url = httpx2.URL(args.upstream.rstrip("/") + "/chat/completions")
        key = os.getenv("OPENAI_API_KEY", "none")
        headers = {"content-type": "application/json", "authorization": f"Bearer {key}", "connection": "close"}
        self.http = httpx2.Client(timeout=3600, headers=headers)

    def body(self, prompt, **fields):
        messages = [{"role": "user", "content": prompt}]
        body = {"model": self.args.model, "messages": messages, "temperature": 0, "max_tokens": self.args.max_tokens}
        return body | {"stream": True} | fields

    def unguarded(self, prompt):
        kept = self.args.keep and self.args.keep / f"{zlib.crc32(prompt.encode()):08x}.json"
        if kept and kept.exists():
            return json.loads(kept.read_text())
        reply = self.http.post(self.url, json=self.body(prompt)).raise_for_status()
        recording = {"prompt": prompt, "stream": reply.text, "headers": dict(reply.headers)}
        if kept:
            kept.write_text(json.dumps(recording))
        return recording

    def guarded(self, recording, way):
        """Drive the guard as the proxy does, with `recording` as the first attempt and the live model after it."""
        prompt = recording["prompt"]
        settings = Settings(notice=way.notice, journal="off")
        seed = zlib.crc32(prompt.encode(), self.args.seed) >> 1  # one seed for all would draw the same numbers
        body = json.dumps(self.body(prompt, seed=seed, **self.args.fields)).encode()
        request = Request(address=self.url.host, path=self.url.path, headers={}, body=body)
        exchange = start(request, dialect_for(self.url.path), Recovery(settings, way.ladder))
        attempts = []

        def send(ask):
            attempts.append(seen := [])
            if ask.is_retry:
                reply = self.http.send(self.http.build_request("POST", self.url, content=ask.body), stream=True)
                status, headers, chunks, close = reply.status_code, reply.headers, reply.iter_bytes(), reply.close
            else:
                lines = recording["stream"].encode().splitlines(keepends=True)
                status, headers, chunks, close = 200, recording["headers"], lines, lambda: None
            return Upstream(status, headers, (seen.append(chunk) or chunk for chunk in chunks), close)

        faults = Faults((httpx2.RequestError,), (httpx2.TimeoutException,))
        answer = Stream.of(b"".join(Relay(settings, "benchmark", None).pump(exchange, send, faults)))
        first, *retries = (Stream.of(b"".join(chunks)) for chunks in attempts)
        ends = answer.finish == "stop" and not repeats(answer.text)
        chat = chatter(answer.text, first.text, [retry.text for retry in retries])
        return {
            "prompt": prompt,
            "ends_well": ends and not chat,
            "ends": ends,
            "chatter": chat,
            "starts_again": starts_again(answer.text, first.text),
            "not_cut": not exchange.trips,
            "finish": answer.finish,
            "retry_tokens": sum(retry.tokens for retry in retries),
            "attempts": [attempt.text for attempt in (first, *retries)],
            "answer": answer.text,
        }

    def identical(self, recording):
        """Whether the recorded stream comes through the guard byte for byte."""
        stream = recording["stream"].encode()
        lines = iter(stream.splitlines(keepends=True))
        replay = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=recording["headers"], content=lines))
        with httpx2.Client(transport=GuardTransport(replay, journal="off")) as guarded:
            return guarded.post(self.url, json=self.body(recording["prompt"])).content == stream


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", help="the base URL of a Chat Completions API")
    parser.add_argument("prompts", type=Path, help="a text file with one prompt a line")
    parser.add_argument("--first", type=int, help="use only this many prompts")
    parser.add_argument("--ways", nargs="*", choices=WAYS, default=list(WAYS))
    parser.add_argument("--notice", help="a wording to try in place of each way's own")
    parser.add_argument("--fields", type=json.loads, default={}, help="more fields for the retries, as a JSON object")
    parser.add_argument("--model", default="default")
    parser.add_argument("--max-tokens", type=int, default=1024)
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the answers; unguarded ones in it are used again")
    args = parser.parse_args()
    logging.getLogger("output_loop_guard").setLevel(logging.ERROR)
    if args.keep:
        args.keep.mkdir(exist_ok=True)
    bench = Bench(args)
    prompts = [line.strip() for line in args.prompts.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    with ThreadPoolExecutor(args.parallel) as pool:
        recordings = list(pool.map(bench.unguarded, prompts[: args.first]))
        runs = [(recording, Stream.of(recording["stream"].encode())) for recording in recordings]
        looping = [recording for recording, run in runs if run.finish == "length" and repeats(run.text)]
        same = [bench.identical(recording) for recording, run in runs if run.finish == "stop"]
        print(f"{sum(same)} of the {len(same)} answers that end by themselves pass the guard byte for byte.")
        print(f"{len(looping)} of {len(runs)} prompts loop unguarded, each to the limit of {args.max_tokens} tokens.\n")
        print("| Way | End well | End | Chatter | Start again | Not cut | Tokens of retries |\n|---|" + "--:|" * 6)
        for name in args.ways if looping else ():
            way = Way(WAYS[name].ladder, args.notice or WAYS[name].notice)
            results = list(pool.map(bench.guarded, looping, [way] * len(looping)))
            columns = ("ends_well", "ends", "chatter", "starts_again", "not_cut")
            counts = " | ".join(str(sum(bool(result[column]) for result in results)) for column in columns)
            print(f"| {name} | {counts} | {mean(result['retry_tokens'] for result in results):.0f} |", flush=True)
            if args.keep:
                (args.keep / f"{args.prompts.stem} {name} {args.seed}.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
