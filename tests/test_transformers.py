"""The stopping criterion, with stand-ins for a tensor and a tokenizer. tests/opt_in has the real library."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from output_loop_guard import GuardError, Settings, SettingsError
from output_loop_guard.core.block import Block
from output_loop_guard.hosts import journal
from output_loop_guard.transformers import LoopStopper, Row

END, PAD = 256, 257
OPENING = "The ferry leaves at six, and the tickets are sold on board.\n"
COPY = "渡船六点出发，船票在船上出售。\n"
LOOP = OPENING + COPY * 400
THOUGHT = OPENING + "Wait, let me check that again.\n" * 100
HEALTHY = "A short answer. 好的 🙂"


class ByteTokenizer:
    """One token a byte, so that most characters are split."""

    eos_token_id, pad_token_id, name_or_path = END, PAD, "bytes"
    tokens_decoded = 0

    def decode(self, tokens, **_):
        self.tokens_decoded += len(tokens)
        return bytes(token for token in tokens if token < END).decode(errors="replace")


class Tensor(list):
    shape = property(lambda self: (len(self), len(self[0])))

    def __getitem__(self, index):
        return Tensor(row[index[1]] for row in self) if isinstance(index, tuple) else super().__getitem__(index)

    def tolist(self):
        return [list(row) if isinstance(row, list) else row for row in self]

    def new_tensor(self, values):
        return Tensor(values)

    def bool(self):
        return self


def generate(answers, *, prompts=None, limit=30_000, tokenizer=None, end=END, pad=PAD, **keywords):
    """Run a batch as `generate()` does. Return the rows, and how many tokens the model wrote for each."""
    stopper = LoopStopper(tokenizer or ByteTokenizer(), max_new_tokens=limit, **keywords)
    scripts = [[*(answer.encode() if isinstance(answer, str) else answer), end] for answer in answers]
    prompts = [prompt.encode() for prompt in prompts or ["Tell me about the ferry."] * len(answers)]
    batch = Tensor([PAD] * (max(map(len, prompts)) - len(prompt)) + list(prompt) for prompt in prompts)
    written, done = [0] * len(batch), [False] * len(batch)
    for step in range(limit):
        for number, row in enumerate(batch):
            row.append(pad if done[number] else scripts[number][step])
            written[number] += not done[number]
        done = [was or stop or row[-1] == end for was, stop, row in zip(done, stopper(batch), batch, strict=True)]
        if all(done):
            break
    return stopper.rows, written


def test_only_the_looping_row_is_stopped(journal_path):
    (healthy, looped), written = generate([HEALTHY, LOOP], prompts=["Hi", "Tell me about the ferry."])
    assert healthy == Row(text=HEALTHY, loop=None)
    assert looped.text == OPENING + COPY
    assert written[1] < len(LOOP.encode()) / 2
    [trip] = journal.read(journal_path)
    assert (trip["host"], trip["session"], trip["model"], trip["action"]) == ("transformers", "row 1", "bytes", "stop")


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=60), min_size=1, max_size=4))
def test_short_answers_arrive_whole(answers):
    assert generate(answers)[0] == [Row(text=answer, loop=None) for answer in answers]


def test_repetition_is_a_loop_at_the_token_limit_but_not_if_it_ends():
    finite = OPENING + COPY * 60
    (ended, cut_off), _ = generate([finite, LOOP], limit=len(finite.encode()) + 1)
    assert ended == Row(text=finite, loop=None)
    assert cut_off.text == OPENING + COPY


@pytest.mark.parametrize(("prompt", "tag"), [("Why?", "<think>"), ("Why?\n<think>\n", "")])
def test_reasoning_is_cut_sooner_wherever_its_tag_is(prompt, tag):
    [row], [written] = generate([tag + THOUGHT], prompts=[prompt])
    assert row.loop.channel == "reasoning"
    assert row.text == tag + OPENING + "Wait, let me check that again.\n"
    assert written < 2000


def test_a_loop_after_the_reasoning_keeps_the_reasoning():
    [row], _ = generate(["<think>Easy.</think>" + LOOP])
    assert (row.loop.channel, row.text) == ("text", "<think>Easy.</think>" + OPENING + COPY)


@pytest.mark.parametrize(("end", "keywords"), [(END, {}), (300, {"eos_token_id": [300]})])
def test_the_padding_of_a_finished_row_is_no_loop(end, keywords):
    """`pad_token_id=0` is an exclamation mark in several vocabularies."""
    rows, _ = generate([HEALTHY, LOOP], end=end, pad=ord("!"), **keywords)
    assert rows[0] == Row(text=HEALTHY, loop=None)


def test_bytes_that_make_no_character_are_a_loop_and_cost_no_more_than_text():
    tokenizer = ByteTokenizer()
    [row], [written] = generate([OPENING.encode() + b"\xe6" * 20_000], tokenizer=tokenizer)
    assert row.loop
    assert row.text.startswith(OPENING)
    assert tokenizer.tokens_decoded < 64 * written


def test_a_dry_run_reports_and_stops_nothing(journal_path):
    [row], _ = generate([LOOP], settings=Settings(dry_run=True))
    assert (row.text, row.loop.channel) == (LOOP, "text")
    assert [trip["action"] for trip in journal.read(journal_path)] == ["observe"]


def test_a_disabled_guard_finds_nothing():
    assert generate([LOOP], enabled=False)[0] == [Row(text=LOOP, loop=None)]


def test_a_failure_of_the_guard_is_logged_and_the_row_goes_on(monkeypatch, caplog):
    monkeypatch.setattr(Block, "finish", lambda *_, **__: 1 / 0)
    assert generate([HEALTHY])[0] == [Row(text=HEALTHY, loop=None)]
    assert "goes on unguarded" in caplog.text


@pytest.mark.parametrize("batch", [[[1, 2], [1, 3]], [[1, 3, 4], [1, 2, 4]]], ids=["used again", "beams swapped"])
def test_rows_that_do_not_follow_on_are_refused(batch):
    stopper = LoopStopper(ByteTokenizer(), max_new_tokens=10)
    stopper(Tensor([[1, 2], [1, 3]]))
    with pytest.raises(GuardError, match="new one for each call"):
        stopper(Tensor(batch))


@pytest.mark.parametrize("keywords", [{"max_new_tokens": 0}, {"max_new_tokens": 9, "sensitivity": "high"}])
def test_a_bad_value_is_named(keywords):
    with pytest.raises(SettingsError, match=list(keywords)[-1]):
        LoopStopper(ByteTokenizer(), **keywords)


def test_importing_it_loads_no_torch():
    code = "import sys, output_loop_guard.transformers; print({'torch', 'transformers'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
