"""`loop-guard serve`: the streaming proxy."""

import argparse
import logging

from ..errors import GuardError
from ..hosts.proxy.settings import ProxySettings
from .options import add_settings, load_settings


def configure(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ProxySettings)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args, ProxySettings)
    try:
        from ..hosts.proxy.server import serve
    except ModuleNotFoundError as error:
        raise GuardError(
            f'the proxy needs {error.name}: in the project\'s folder, run pip install ".[proxy]"'
        ) from error
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("output_loop_guard").setLevel(logging.INFO if settings.verbose else logging.WARNING)
    serve(settings)
    return 0
