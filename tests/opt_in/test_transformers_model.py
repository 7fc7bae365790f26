"""The stopping criterion with the real transformers and a small model. See docs/development.md for how to run these."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from output_loop_guard import GuardError
from output_loop_guard.transformers import LoopStopper, Row

pytestmark = [
    pytest.mark.skipif(not os.environ.get("LOOP_GUARD_TEST_TRANSFORMERS"), reason="set LOOP_GUARD_TEST_TRANSFORMERS=1"),
    pytest.mark.timeout(1800),
]
PAGE = (Path(__file__).parents[2] / "docs/batch.md").read_text(encoding="utf-8")
BATCH_RECIPE, STREAM_RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def batch():
    """The variables that the first recipe of the manual leaves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOP_GUARD_JOURNAL", "off")
        exec(BATCH_RECIPE, variables := {})
    return SimpleNamespace(**variables)


def test_the_looping_row_is_stopped_and_the_healthy_one_is_whole(batch):
    healthy, looped = batch.stopper.rows
    new_tokens = batch.output[:, batch.inputs["input_ids"].shape[1] :]
    texts = batch.tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
    assert healthy == Row(text=texts[0], loop=None)
    assert "Paris" in healthy.text
    assert looped.text == texts[1][: looped.loop.keep] != ""
    assert new_tokens.shape[1] < 1024


def test_a_streamed_generation_ends_with_its_loop(batch, capsys):
    exec(STREAM_RECIPE, variables := vars(batch).copy())
    streamed = capsys.readouterr().out
    assert variables["stopper"].rows[0].loop
    assert streamed.startswith(variables["answer"])
    assert len(batch.tokenizer.encode(streamed)) < 1024


def test_characters_that_are_split_across_tokens_arrive_whole(batch):
    text = "渡船六点出发 🙂 naïve , déjà vu .\n  Ёж"
    prompt = batch.tokenizer("Say:", return_tensors="pt")
    script = [*batch.tokenizer.encode(text), batch.tokenizer.eos_token_id]
    assert any("\ufffd" in batch.tokenizer.decode([token]) for token in script)
    stopper = LoopStopper(batch.tokenizer, max_new_tokens=100)
    batch.model.generate(
        **prompt,
        max_new_tokens=100,
        stopping_criteria=[stopper],
        prefix_allowed_tokens_fn=lambda _, tokens: [script[len(tokens) - prompt["input_ids"].shape[1]]],
    )
    assert stopper.rows == [Row(text=text, loop=None)]


@pytest.mark.parametrize("decoding", [{"num_beams": 2}, {"prompt_lookup_num_tokens": 3}])
def test_decoding_that_takes_tokens_back_is_refused(batch, decoding):
    prompt = batch.tokenizer("One fish, two fish, one fish,", return_tensors="pt")
    stopper = LoopStopper(batch.tokenizer, max_new_tokens=20)
    with pytest.raises(GuardError, match="beam search or assisted decoding"):
        batch.model.generate(**prompt, max_new_tokens=20, stopping_criteria=[stopper], **decoding)
