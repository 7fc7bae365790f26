"""How often a real model finishes after a cut, for each way to ask again.

    python benchmarks/recovery.py http://127.0.0.1:8080/v1 benchmarks/prompts/set-aside.txt --ways plain default

Each prompt runs once unguarded, with greedy decoding. It loops if it reaches the token limit and its end
compresses to under a quarter; the detector has no part in that. The recorded stream is then the first
attempt for every way, so that all ways meet the same loops. A key is read from OPENAI_API_KEY.
"""

import argparse
import dataclasses
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import httpx2

from output_loop_guard.hosts.relay import Relay, Upstream
from output_loop_guard.recovery import LADDER, Recovery, Rung
from output_loop_guard.transport import GuardTransport
from output_loop_guard.wire import Exchange, WireSettings, sse
from output_loop_guard.wire.restated import new_part

PLAIN = "You are repeating yourself. Continue."
FINISH = "Your reply began to repeat and was cut off. Finish it now, in a few new sentences."
HOT = Rung(min_temperature=1.0)
PENALISED = dataclasses.replace(HOT, min_frequency_penalty=0.5)

WAYS = {
    "default": (None, LADDER),
    "plain": (PLAIN, [Rung()]),
    "notice": (None, [Rung()]),
    "temperature": (None, [HOT]),
    "cooler": (None, [dataclasses.replace(PENALISED, min_temperature=0.7)]),
    "finish-notice": (FINISH, [PENALISED]),
    "prefill": (None, [dataclasses.replace(PENALISED, prefill=True)]),
    "penalty-64": (None, [dataclasses.replace(PENALISED, penalty_tokens=64)]),
    "penalty-1024": (None, [dataclasses.replace(PENALISED, penalty_tokens=1024)]),
    "late-penalty": (None, [HOT, dataclasses.replace(PENALISED, penalty_tokens=4096)]),
}


def repeats(text):
    tail = text[-1500:].encode()
    return len(tail) > 400 and len(zlib.compress(tail, 9)) < len(tail) / 4


def read(frames):
    """The text of a stream, its finish reason, and its count of deltas, which are about a token each."""
    choices = [choice for frame in frames for choice in (sse.payload(frame) or {}).get("choices", ())]
    deltas = [delta for choice in choices if (delta := choice.get("delta") or {}) and any(delta.values())]
    finish = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    return "".join(delta.get("content") or "" for delta in deltas), finish, len(deltas)


class Bench:
    def __init__(self, args):
        self.args = args
        self.url = httpx2.URL(args.upstream.rstrip("/") + "/chat/completions")
        self.headers = {
            "content-type": "application/json",
            "authorization": "Bearer " + os.getenv("OPENAI_API_KEY", "none"),
        }
        self.http = httpx2.Client(timeout=900, headers=self.headers | {"connection": "close"})

    def body(self, prompt, **fields):
        messages = [{"role": "user", "content": prompt}]
        return {
            "model": self.args.model,
            "messages": messages,
            "temperature": 0,
            "max_tokens": self.args.max_tokens,
        } | fields

    def unguarded(self, prompt):
        kept = self.args.keep and self.args.keep / f"{zlib.crc32(prompt.encode()):08x}.json"
        if kept and kept.exists():
            return json.loads(kept.read_text())
        reply = self.http.post(self.url, json=self.body(prompt, stream=True)).raise_for_status()
        run = {"prompt": prompt, "stream": reply.text, "headers": dict(reply.headers)}
        run["text"], run["finish"], run["tokens"] = read(sse.Framer().feed(reply.content))
        if kept:
            kept.write_text(json.dumps(run))
        return run

    def guarded(self, first, notice, ladder, live=False):
        settings = WireSettings(notice=notice, journal="off")
        seed = zlib.crc32(first["prompt"].encode(), self.args.seed) >> 1  # one seed for all would draw the same numbers
        body = json.dumps(self.body(first["prompt"], seed=seed, max_tokens=self.args.guarded_tokens)).encode()
        exchange = Exchange.start(settings, self.url.host, self.url.path, body, Recovery(settings, ladder))
        attempts = []

        def upstream(status, headers, chunks, close):
            attempts.append(seen := [])
            return Upstream(status, headers, (seen.append(chunk) or chunk for chunk in chunks), close)

        def send(body):
            reply = self.http.send(self.http.build_request("POST", self.url, content=body), stream=True)
            return upstream(reply.status_code, reply.headers, reply.iter_bytes(), reply.close)

        recording = sse.Framer().feed(first["stream"].encode())
        start = send(exchange.request) if live else upstream(200, first["headers"], recording, lambda: None)
        list(Relay(settings, "benchmark", (httpx2.RequestError,), None).pump(exchange, start, send))
        if not (live or exchange.decisions) and self.args.guarded_tokens > self.args.max_tokens:
            return self.guarded(first, notice, ladder, live=True)  # the recording ends before the guard is sure
        choice = json.loads(exchange.result().body).get("choices", [{"finish_reason": "error", "message": {}}])[0]
        texts, _, tokens = zip(*(read(sse.Framer().feed(b"".join(chunks))) for chunks in attempts), strict=True)
        answer = choice["message"].get("content") or ""
        return {
            "prompt": first["prompt"],
            "clean": choice["finish_reason"] == "stop" and not repeats(answer),
            "finish": choice["finish_reason"],
            "tokens": sum(tokens),
            "restated": any(len(text) - len(new_part(texts[0], text)) > 20 for text in texts[1:]),
            "attempts": texts,
            "answer": answer,
        }

    def identical(self, prompt):
        """One at a time and with no cache, since batching changes a server's arithmetic."""
        body = self.body(prompt, stream=True, **({"cache_prompt": False} if self.args.llama else {}))
        with httpx2.Client(timeout=900, headers=self.http.headers, transport=GuardTransport(journal="off")) as guarded:
            plain, through = (
                read(sse.Framer().feed(http.post(self.url, json=body).content)) for http in (self.http, guarded)
            )
        return plain == through if plain[1] == "stop" and not repeats(plain[0]) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("upstream", help="the base URL of a Chat Completions API")
    parser.add_argument("prompts", type=Path, help="a text file with one prompt a line")
    parser.add_argument("--ways", nargs="*", choices=WAYS, default=list(WAYS))
    parser.add_argument("--model", default="default")
    parser.add_argument("--max-tokens", type=int, default=1024, help="for the unguarded run")
    parser.add_argument("--guarded-tokens", type=int, default=3072, help="for each guarded attempt")
    parser.add_argument("--healthy", type=int, default=20, help="compare this many healthy answers")
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the answers; unguarded ones in it are used again")
    args = parser.parse_args()
    if args.keep:
        args.keep.mkdir(exist_ok=True)
    bench = Bench(args)
    prompts = [line.strip() for line in args.prompts.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    with ThreadPoolExecutor(args.parallel) as pool:
        runs = list(pool.map(bench.unguarded, prompts))
        looping = [run for run in runs if run["finish"] == "length" and repeats(run["text"])]
        print(f"{len(looping)} of {len(runs)} prompts loop unguarded, each to the limit of {args.max_tokens} tokens.\n")
        print("| Way | End cleanly | Not cut | Mean tokens | Restate |\n|---|--:|--:|--:|--:|")
        for way in args.ways if looping else ():
            results = list(pool.map(lambda run, way=way: bench.guarded(run, *WAYS[way]), looping))
            clean, restated = (sum(result[key] for result in results) for key in ("clean", "restated"))
            missed = sum(len(result["attempts"]) == 1 for result in results)
            tokens = mean(result["tokens"] for result in results)
            print(f"| {way} | {clean} of {len(results)} | {missed} | {tokens:.0f} | {restated} |", flush=True)
            if args.keep:
                (args.keep / f"{args.prompts.stem} {way} {args.seed}.json").write_text(json.dumps(results, indent=1))
    if healthy := [run["prompt"] for run in runs if run["finish"] == "stop"][: args.healthy]:
        args.llama = runs[0]["headers"].get("server") == "llama.cpp"
        same = [result for result in map(bench.identical, healthy) if result is not None]
        print(f"\n{sum(same)} of {len(same)} healthy answers are identical through the guard.")


if __name__ == "__main__":
    main()
