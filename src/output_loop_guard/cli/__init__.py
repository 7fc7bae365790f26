"""The `loop-guard` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

Only the chosen module is imported, so start-up pays for one command alone.
"""

import argparse
import importlib
import io
import os
import sys

from ..errors import GuardError
from ..text import printable

COMMANDS = {
    "run": "run an agent, or any other program, with its model calls guarded",
    "demo": "watch the real DSH recover from a scripted loop, offline",
    "dsh": "install, uninstall or check the guard in DeepSeek Harness",
    "serve": "guard any client through a streaming proxy",
    "scan": "find the loops in agent logs",
    "trips": "show the journal of trips",
}


def main(argv: list[str] | None = None) -> int:
    """Run a command and return its exit status, which is 2 for an error."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # model text on a legacy console
    parser = argparse.ArgumentParser(prog="loop-guard", description="Cut model output loops and keep the good work.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.configure(command)
    args = parser.parse_args(argv)
    if args.version:
        from .. import __version__

        print(__version__)
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    try:
        status: int = module.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GuardError, OSError) as error:
        print("loop-guard:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
