"""The shared table of scenarios, through the proxy and the transports, with each API's official client."""

import pytest
from clients import API_ERRORS, DIALECTS, PATHS, PROMPT_ONLY
from scenarios import SCENARIOS, Received
from wire_support import run

from output_loop_guard.formats.registry import dialect_for

_HAS = {"generate": {"reasoning"}, "completions": set()}
# Every API goes through the sync transport. The other hosts differ only in their I/O.
CASES = [
    pytest.param(host, dialect, scenario, id=f"{host}-{dialect}-{scenario}")
    for host, dialects in {"sync": DIALECTS, "proxy": ("chat", "messages"), "async": ("chat",)}.items()
    for dialect in dialects
    for scenario in SCENARIOS
    if dialect_for(PATHS[dialect].partition("?")[0])
    if dialect not in PROMPT_ONLY or scenario.needs <= _HAS[dialect]
]


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize(("host", "dialect", "scenario"), CASES)
def test_the_user_receives(host, dialect, scenario, stream):
    if (dialect, stream, scenario.name) == ("messages", False, "tool loop"):
        pytest.skip("a whole Messages reply leaves out the arguments of a call that hit the token limit")
    answer, requests = run(scenario.script(), dialect, host, scenario.settings, stream=stream, prompt=scenario.prompt)
    if isinstance(answer, API_ERRORS):
        scenario.check(Received("", [], str(answer), len(requests)))
        return
    scenario.check(Received(answer.text, answer.calls, None, len(requests)))
    assert answer.stop == ("called" if answer.calls else "done")
    assert answer.marker["attempts"] == len(requests) if answer.marker else len(requests) == 1
