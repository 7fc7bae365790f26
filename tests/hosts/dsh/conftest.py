import contextlib
import functools

import pytest
from dsh_support import Runtime


@pytest.fixture(scope="module")
def runtime_on(tmp_path_factory):
    """Gives a new session in the running DSH for a route, `deepseek` or `openai`."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def started(route):
            runtime = Runtime(tmp_path_factory.mktemp(route), route)
            stack.enter_context(runtime.model)
            stack.enter_context(runtime.harness)
            return runtime

        yield lambda route: started(route).reset()


@pytest.fixture
def runtime(runtime_on):
    return runtime_on("deepseek")
