"""The programs that the launcher knows. To add one, describe its endpoints in a file here and list it in `AGENTS`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from ..command import Command
from ..endpoint import Agent
from . import aider, claude, codex, gemini, opencode, qwen, sdks

AGENTS = (codex.AGENT, claude.AGENT, opencode.AGENT, qwen.AGENT, gemini.AGENT, aider.AGENT)

_RUNNER = re.compile(r"(npx|bunx|uvx)( -y| --yes)?|pnpm dlx|pipx run|uv run|python[\d.]* -m")
"""Words that start another program and hand it the remaining arguments."""


def recognise(words: Sequence[str], variables: Mapping[str, str], folder: Path) -> tuple[Agent, Command]:
    """The agent that a command line starts, and the command split into that program and its arguments."""
    # A Windows path takes both kinds of slash.
    names = [re.sub(r"\.(exe|cmd)$", "", PureWindowsPath(words[0]).name), *words[1:3]]
    for index, name in enumerate(names):
        if index == 0 or _RUNNER.fullmatch(" ".join(names[:index])):
            for agent in AGENTS:
                if re.sub(r"(?<=.)@.*", "", name) in agent.names:  # A package may have a version after an @.
                    return agent, Command(tuple(words[: index + 1]), tuple(words[index + 1 :]), variables, folder)
    return sdks.AGENT, Command((words[0],), tuple(words[1:]), variables, folder)
