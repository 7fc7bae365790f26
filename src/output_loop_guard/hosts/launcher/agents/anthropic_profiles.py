"""The profiles of Anthropic's SDKs, which may hold a base URL that any variable of ours would override."""

import sys

from ..command import Command, Place
from ..config import JSON, Config


def profile_urls(command: Command) -> list[Place]:
    """Which profile is used, if any, depends on the credentials that the program finds."""
    usual = "AppData/Roaming/Anthropic" if sys.platform == "win32" else ".config/anthropic"
    paths = command.path_in("ANTHROPIC_CONFIG_DIR", command.home / usual).glob("configs/*.json")
    return [Config.read(path, JSON, certain=False).key("base_url") for path in sorted(paths)]
