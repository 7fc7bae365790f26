"""DeepSeek Harness: the child process that judges its streams, and the tools that set it up."""

import sys
from pathlib import Path

BUNDLE_NAME = "dsh-output-loop-guard"
ROW_ID = "output-loop-guard"
BUNDLE_DIR = Path(__file__).parent / "bundle"


def own_command() -> list[str]:
    """This installation's `loop-guard`, with no need for PATH. `-P` keeps the working folder off the import path."""
    return [sys.executable, "-P", "-m", "output_loop_guard"]
