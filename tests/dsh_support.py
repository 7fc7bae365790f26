"""Runs the real DSH, offline, against a scripted model."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass

import psutil
from deepseek_harness import DeepSeekHarness, RunResult

from output_loop_guard import dsh_patch
from output_loop_guard.hosts import journal
from output_loop_guard.hosts.dsh.runtime import find_dsh, offline_environment, offline_patch
from output_loop_guard.testing import Reply, ScriptedModel, Text


def events(result, kind):
    return [event["data"] for event in result.events if event["type"] == kind]


def error_of(result):
    return events(result, "turn/end")[-1]["reason"].get("error", {})


def stderr_of(harness):
    return "\n".join(harness.client._stderr_lines)


def guard_children(root=None):
    found = []
    for process in (root or psutil.Process()).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[-2:] == ["dsh", "child"]:
                found.append(process)
    return found


class Dsh:
    def __init__(self, folder):
        self.home = folder / "dsh home é"
        self.cwd = folder / "project"
        self.home.mkdir()
        self.cwd.mkdir()

    def patch(self, rows):
        path = self.home / f"patch-{len(list(self.home.iterdir()))}.json"
        path.write_text(json.dumps(rows))
        return str(path)

    def plugin(self, source):
        path = self.home / "helper.mjs"
        path.write_text(source)
        return self.patch([{"insert": [{"id": "helper", "name": path.as_uri()}]}])

    def sdk(self, model, *patches, guard=True, profile="sdk", options=None, **settings):
        return DeepSeekHarness(
            cwd=str(self.cwd),
            dsh_home=str(self.home),
            profile=profile,
            patches=(offline_patch(self.home), *([dsh_patch(**settings)] if guard else []), *patches),
            env=offline_environment(self.home, model.url),
            **(options or {}),
        )

    def openai_sdk(self, model, *patches, model_id="m", api="openai-completions", **settings):
        """The SDK on a route of DSH's other adapter, which serves OpenAI-style servers among others."""
        base_url = model.url + "/v1" * api.startswith("openai")
        provider = {"api": api, "baseURL": base_url, "apiKeyEnv": "DEEPSEEK_API_KEY", "models": [{"id": model_id}]}
        route = self.patch([{"id": "llm-pi-ai", "config": {"providers": {"local": provider}}}])
        return self.sdk(model, route, *patches, options={"provider": "local", "model": model_id}, **settings)

    def command(self, *arguments, url="http://127.0.0.1:9", **env):
        return subprocess.run(
            [*find_dsh(), *arguments],
            env=os.environ | offline_environment(self.home, url) | env,
            cwd=self.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def headless(self, model, *patches, **env):
        flags = [part for patch in (offline_patch(self.home), *patches) for part in ("--patch", patch)]
        return self.command("--profile", "headless", *flags, "Fix the import.", url=model.url, **env)


@dataclass
class Turn:
    """What came of one prompt."""

    result: RunResult
    requests: list

    @property
    def text(self):
        return self.result.final_response

    @property
    def error(self):
        return error_of(self.result)

    @property
    def notices(self):
        messages = events(self.result, "user/message")
        return [message for message in messages if message["source"]["kind"] == "output-loop-guard"]


class Runtime:
    """One guarded DSH with default settings that serves many tests, since starting one takes seconds."""

    def __init__(self, folder, route):
        self.dsh = Dsh(folder)
        self.model = ScriptedModel(lambda request: self._script(request))
        self._journal = folder / "trips.jsonl"
        sdk = self.dsh.sdk if route == "deepseek" else self.dsh.openai_sdk
        self.harness = sdk(self.model, journal=str(self._journal))

    def reset(self):
        for path in filter(lambda path: path.is_file(), self.dsh.cwd.iterdir()):
            path.unlink()
        self.session = self.harness.start_session()
        return self

    def run(self, script, prompt="Fix the import."):
        """Run a turn of this test's session. A list answers in order, and then repeats its last item."""
        first = len(self.model.requests)
        self._script = script if callable(script) else lambda r: script[min(r.index - first, len(script) - 1)]
        return Turn(self.session.run(prompt), self.model.requests[first:])

    def trips(self):
        self.run([Reply(Text("Done."))], "That is all.")  # the child writes the journal before its next answer
        return [trip for trip in journal.read(self._journal) if trip["session"] == self.session.id]


def with_title(*replies):
    """A script for headless, which asks for a title on the side."""
    steps = []

    def script(request):
        if not request.body.get("tools"):
            return Reply(Text("A title"))
        steps.append(request)
        return replies[min(len(steps), len(replies)) - 1]

    script.steps = steps
    return script
