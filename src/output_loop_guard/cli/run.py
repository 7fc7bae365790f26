"""`loop-guard run`: guards one command, through a proxy of its own."""

import argparse
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import GuardError
from ..hosts.proxy.settings import ProxySettings, parse_upstreams
from ..text import printable
from .options import add_settings, load_settings, proxy_extra

_SERVER_SETTINGS = ("upstream", "host", "port", "shutdown_seconds")
"""These describe `serve`. An upstream that was saved for it must not draw another command's key."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "--upstream",
        action="append",
        dest="overrides",
        default=[],
        metavar="[NAME=]URL",
        help="send the command's requests here, or only those for the provider NAME; may be repeated",
    )
    parser.add_argument("--explain", action="store_true", help="show what would be guarded, and run nothing")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the command, with its arguments")
    add_settings(parser, ProxySettings, skip=_SERVER_SETTINGS)


def run(args: argparse.Namespace) -> int:
    words = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not words or not words[0]:
        raise GuardError("name the command to guard, as in: loop-guard run -- codex")
    settings = load_settings(args, ProxySettings, ignore=_SERVER_SETTINGS)
    with proxy_extra():
        from ..hosts.launcher import summary
        from ..hosts.launcher.agents import recognise
        from ..hosts.launcher.launch import bypassing, launch
        from ..hosts.launcher.plan import plan_for, untouched
        from ..hosts.launcher.process import CannotRun, exit_status
        from ..hosts.proxy.metrics import Metrics

    # The terminal is the command's. Trips are still in the journal, and faults are in the closing line.
    audible = settings.verbose and not os.isatty(2)
    handler = logging.StreamHandler() if audible else logging.NullHandler()
    logging.basicConfig(handlers=[handler], format="loop-guard: %(message)s")
    logging.captureWarnings(True)

    agent, command = recognise(words, dict(os.environ), Path.cwd())
    os.environ.update(bypassing(os.environ, "127.0.0.1,localhost,::1"))  # A local upstream is reached directly.
    overrides = parse_upstreams(args.overrides)
    plan = plan_for(agent, command, overrides) if settings.enabled else untouched(command, "the guard is switched off")
    if args.explain:
        print(*map(printable, summary.explanation(plan)), sep="\n")
        return 0

    metrics = Metrics()
    try:
        returncode = launch(plan, settings, metrics)
    except CannotRun as error:
        _say(str(error))
        return error.status
    _say(summary.closing_line(agent, plan, metrics))
    return exit_status(returncode)


def _say(line: str) -> None:
    # The terminal may be gone, which must not change the status. Nothing is left in a buffer to fail again at exit.
    with suppress(OSError):
        os.write(2, f"loop-guard: {printable(line)}\n".encode(sys.getfilesystemencoding(), "backslashreplace"))
