"""`loop-guard serve`: the streaming proxy."""

import argparse
import logging

from ..hosts.proxy.settings import ProxySettings
from .options import add_settings, load_settings, proxy_extra


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ProxySettings)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, ProxySettings)
    with proxy_extra():
        from ..hosts.proxy.server import serve
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("output_loop_guard").setLevel(logging.INFO if settings.verbose else logging.WARNING)
    serve(settings)
    return 0
