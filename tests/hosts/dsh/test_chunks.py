"""Whatever the batches are, the chunks that DSH gets add up to one well-formed message."""

from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BLOCK, OPENING

from output_loop_guard import Settings
from output_loop_guard.core.transcript import Output
from output_loop_guard.formats import dsh
from output_loop_guard.hosts.dsh.agent import Agent
from output_loop_guard.hosts.dsh.route import Route


def attempt(outputs, size, *, ends_last):
    """A reply's chunks. One of DSH's adapters ends each block at once, and the other ends them all at the finish."""
    ends = []
    for index, output in enumerate(outputs):
        yield {"type": "block-start", "index": index, "blockType": dsh.BLOCK_TYPES[output.channel]}
        for start in range(0, len(output.text), size):
            piece = Output(output.channel, output.text[start : start + size], output.name, output.call_id)
            yield dsh.write_delta(index, piece)
        ends.append({"type": "block-end", "index": index, "block": dsh.write_block(output)})
        if not ends_last:
            yield ends.pop()
    yield from ends
    yield {"type": "finish", "reason": {"kind": "stop"}}


def received(outputs, size, ends_last):
    """Play the shim's part, against a model that writes the same reply each time."""
    call = Agent(Settings()).step_call(Route.from_request({}))
    sent, held, passing = [], [], True
    while True:
        for chunk in attempt(outputs, size, ends_last=ends_last):
            if passing:
                (held if chunk["type"] in ("block-end", "finish") else sent).append(chunk)
            orders = call.feed([chunk])
            for end in [end for end in held if end.get("index") in orders.get("release", ())]:
                held.remove(end)
                sent.append(end)
            sent += orders.get("chunks", [])
            if orders.get("done"):
                return sent
            if "ask" in orders:
                passing = False
                break
        else:
            return sent + held


@settings(max_examples=25)
@given(
    unit=st.sampled_from([BLOCK, "positive\n", "好的，继续。😀\n"]),
    chars=st.integers(100, 31_000),
    in_call=st.booleans(),
    size=st.integers(50, 600),
    ends_last=st.booleans(),
)
def test_finite_repetition_arrives_whole_in_blocks_that_each_end_once(unit, chars, in_call, size, ends_last):
    spelled = unit.replace("\n", "\\n") if in_call else unit
    body = spelled * (chars // len(spelled))
    calls = [Output("tool", '{"n": 1}', "first", "a"), Output("tool", f'{{"text": "{body * in_call}"}}', "second", "b")]
    text = OPENING + body * (not in_call) + "The end."
    chunks = received([Output("reasoning", "Plan."), Output("text", text), *calls], size, ends_last)
    started, ended = ([c for c in chunks if c["type"] == kind] for kind in ("block-start", "block-end"))
    assert sorted(c["index"] for c in ended) == [c["index"] for c in started] == list(range(len(started)))
    blocks = [dsh.read_block(c["block"]) for c in sorted(ended, key=lambda c: c["index"])]
    assert "".join(block.text for block in blocks if block.channel == "text") == text
    assert [block for block in blocks if block.channel == "tool"] == calls
    assert [c["type"] for c in chunks].index("finish") == len(chunks) - 1
