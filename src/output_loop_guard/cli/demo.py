"""`loop-guard demo`: the real DSH recovers from a scripted loop, offline, in a temporary home."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import GuardError
from ..hosts import journal
from ..hosts.dsh.patch import dsh_patch
from ..hosts.dsh.runtime import offline_environment, offline_patch
from ..testing import Reasoning, Reply, ScriptedModel, Text

PROMPT = "Why does the nightly report show yesterday's totals?"
THOUGHT = "The job starts at 23:55 UTC, but it picks its day in local time. That is the bug.\n"
LOOP = "Let me write the answer.\nOK.\nWriting it now.\n"
ANSWER = "The job picks its day in local time but is scheduled in UTC. Use UTC for both."


def configure(parser: argparse.ArgumentParser) -> None:
    """The demo has no options."""


def run(args: argparse.Namespace) -> int:
    try:
        from deepseek_harness import DeepSeekHarness
    except ImportError as error:
        raise GuardError('the demo needs DSH: in the project\'s folder, run pip install ".[dsh]"') from error

    script = [Reply(Reasoning(THOUGHT, loop=LOOP), chunks_per_second=150), Reply(Text(ANSWER))]
    print(f"Starting DSH with a model that loops for ever.\n\nPROMPT  {PROMPT}\n", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ScriptedModel(script) as model:
        home = Path(folder)
        with DeepSeekHarness(
            cwd=folder,
            dsh_home=folder,
            patches=(offline_patch(home), dsh_patch(journal=str(home / "trips.jsonl"))),
            env=offline_environment(home, model.url),
        ) as harness:
            result = harness.run(PROMPT)
        trips = list(journal.read(home / "trips.jsonl"))
        closed = model.requests[0].done.wait(5) and model.requests[0].disconnected

    streamed = "".join(_streamed(result.events))
    notices = [retry.turns[-1].text for retry in model.requests[1:]]
    print("STREAM ", streamed.strip().replace("\n", "\n        "), end="\n\n")
    for trip in trips:
        print(f"CUT     {trip['signal']}, after {trip['copies']} copies; the first {trip['keep']} characters are kept")
    for notice in notices:
        print("NOTICE ", notice)
    print(f"ANSWER  {result.final_response} ({result.finish_reason})")

    happened = {
        "the loop": LOOP * 2 in streamed,
        "the cut": bool(trips) and closed,
        "the notice": bool(notices),
        "the answer": (result.final_response, result.finish_reason) == (ANSWER, "completed"),
    }
    for missing in (name for name, did in happened.items() if not did):
        print(f"loop-guard: {missing} did not happen", file=sys.stderr)
    return int(not all(happened.values()))


def _streamed(events: list[Any]) -> Iterator[str]:
    """The reasoning as DSH received it, before the cut."""
    for event in events:
        for record in event["data"]["stream"] if event["type"] == "assistant/message" else ():
            if record["type"] == "reasoning-chunks":
                yield from record["texts"]
