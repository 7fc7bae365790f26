"""Runs the real DSH, offline, against a scripted model."""

import contextlib
import json
import os
import subprocess

import psutil
from deepseek_harness import DeepSeekHarness

from output_loop_guard import dsh_patch
from output_loop_guard.hosts.dsh.runtime import find_dsh, offline_environment, offline_patch
from output_loop_guard.testing import Reply, Text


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
