"""DSH's messages and chunks as entries. The tests of the DSH host check the same shapes on the real runtime."""

import pytest

from output_loop_guard.core.transcript import Aside, Human, Output, ToolResult
from output_loop_guard.formats import dsh

TEXT = [{"type": "text", "text": "hello"}]
WRAPPED = [{"type": "tool-result", "toolCallId": "c1", "content": TEXT, "isError": False}]
CALL = Output("tool", '{"a": 1}', "read", "c1")


@pytest.mark.parametrize(
    ("message", "entry"),
    [
        ({"role": "user", "source": {"kind": "user"}, "content": TEXT}, Human("hello")),
        ({"role": "user", "source": {"kind": "goal"}, "content": TEXT}, Aside("hello")),
        ({"role": "system", "source": {"kind": "system-prompt"}, "content": TEXT}, Aside("hello")),
        ({"role": "tool", "toolCallId": "c1", "isError": True, "content": TEXT}, ToolResult("hello", "c1", True)),
        ({"role": "user", "source": {"kind": "tool"}, "content": WRAPPED}, ToolResult("hello", "c1", False)),
        ({"role": "assistant", "content": [{"type": "image"}, *TEXT]}, Output("text", "hello")),
    ],
)
def test_a_message_is_read_by_its_role_and_source(message, entry):
    assert list(dsh.read_message(message)) == [entry]


@pytest.mark.parametrize("output", [CALL, Output("text", "a"), Output("reasoning", "b")])
def test_what_is_written_reads_back(output):
    assert dsh.read_block(dsh.write_block(output)) == dsh.read_delta(dsh.write_delta(0, output)) == output


def test_a_cut_is_told_from_respelled_arguments():
    assert not dsh.was_cut(CALL, dsh.write_block(CALL) | {"arguments": '{"a":1}'})
    assert dsh.was_cut(CALL, {"type": "text", "text": ""})
    assert dsh.was_cut(Output("text", "hello hello"), TEXT[0])
    assert not dsh.was_cut(Output("text", "hello"), TEXT[0])
