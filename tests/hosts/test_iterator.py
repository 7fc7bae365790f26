import asyncio
import itertools
import pickle

import pytest
from samples import BLOCK, OPENING, prose

from output_loop_guard import OutputLoopError, aguard, guard
from output_loop_guard.hosts import journal


def endless(closed):
    try:
        yield from itertools.chain([OPENING], itertools.cycle(BLOCK))
    finally:
        closed.append(True)


def test_a_loop_closes_the_source_and_raises_with_the_healthy_text():
    source = endless(closed := [])
    with pytest.raises(OutputLoopError, match="output loop") as caught:
        list(guard(source, "reasoning"))
    assert (pickle.loads(pickle.dumps(caught.value)).text, closed) == (OPENING + BLOCK, [True])


def test_async():
    closed = []

    async def source():
        try:
            for piece in endless([]):
                yield piece
        finally:
            closed.append(True)

    async def main():
        with pytest.raises(OutputLoopError) as caught:
            async for _ in aguard(source()):
                pass
        assert (caught.value.text, closed) == (OPENING + BLOCK, [True])

    asyncio.run(main())


def test_healthy_text_and_dry_runs_pass(journal_path):
    assert "".join(guard(prose(3000))) == prose(3000)
    assert "".join(guard([BLOCK] * 99, dry_run=True)) == BLOCK * 99
    assert [trip["action"] for trip in journal.read(journal_path)] == ["observe"]


def test_repetition_is_a_loop_only_if_it_hit_the_token_limit():
    pieces = [OPENING, *[BLOCK] * 40]
    assert list(guard(pieces, truncated=lambda: False)) == pieces
    with pytest.raises(OutputLoopError) as caught:
        list(guard(pieces, truncated=lambda: True))
    assert caught.value.text == OPENING + BLOCK


def test_a_fault_of_ours_lets_the_text_through(monkeypatch, caplog):
    monkeypatch.setattr("output_loop_guard.Detector.feed", lambda self, piece: 1 / 0)
    assert (list(guard("ab")), "ZeroDivisionError" in caplog.text) == (["a", "b"], True)
