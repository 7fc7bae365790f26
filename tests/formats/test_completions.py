"""OpenAI's legacy Completions."""

import pytest
from clients import API_ERRORS, PATHS
from samples import BLOCK
from scenarios import ALL_FINDINGS, FINDINGS, LAST_FINDING, PROMPT, TEXT_LOOP, says
from wire_support import connect, run, whole

from output_loop_guard.testing import Reasoning, ScriptedModel

GOES_ON = says(LAST_FINDING)
EXTENDED = PROMPT + (FINDINGS + BLOCK).rstrip()
LOOPED = FINDINGS + BLOCK * 100


@pytest.mark.parametrize(
    ("prompt", "fields", "retried"),
    [(PROMPT, {}, EXTENDED), ([PROMPT], {}, [EXTENDED]), (PROMPT, {"suffix": "The end.", "best_of": 3}, EXTENDED)],
    ids=["a string", "a batch of one", "suffix and best_of"],
)
def test_a_retry_only_extends_the_prompt(prompt, fields, retried):
    answer, requests = run([TEXT_LOOP, GOES_ON], "completions", stream=False, prompt=prompt, **fields)
    assert requests[1].body["prompt"] == retried
    assert requests[1].body.items() >= fields.items()
    assert ALL_FINDINGS.fullmatch(answer.text)


def test_reasoning_in_tags_is_continued_inside_them():
    script = [says(Reasoning(FINDINGS, loop=BLOCK)), says(" Found it.</think>Done.")]
    answer, requests = run(script, "completions", prompt=PROMPT)
    assert requests[1].body["prompt"].startswith(PROMPT + "<think>" + FINDINGS)
    assert (answer.reasoning.endswith("Found it."), answer.text) == (True, "Done.")


def test_token_ids_are_asked_again_as_they_are_or_not_at_all():
    answer, requests = run([TEXT_LOOP, GOES_ON], "completions", stream=False, prompt=[1, 2, 3])
    assert (answer.text, requests[1].body["prompt"]) == (LAST_FINDING, [1, 2, 3])
    error, requests = run([TEXT_LOOP, GOES_ON], "completions", prompt=[1, 2, 3])
    assert (isinstance(error, API_ERRORS), len(requests)) == (True, 1)


def test_a_repetitive_prompt_that_is_echoed_is_left_alone():
    answer, requests = run([says("Yes.", truncated=True)], "completions", prompt=LOOPED, echo=True)
    assert (answer.text, len(requests)) == (LOOPED + "Yes.", 1)


def batch(*texts):
    choices = [
        {"index": index, "text": text, "finish_reason": "length" if text == LOOPED else "stop"}
        for index, text in enumerate(texts)
    ]
    return whole({"id": "c", "object": "text_completion", "choices": choices})


def test_each_prompt_of_a_batch_keeps_its_own_answer():
    script = [batch("Paris.", LOOPED), batch("It is Paris.", "Rome.")]
    with ScriptedModel(script) as model, connect("sync", model.url) as http:
        reply = http.post(PATHS["completions"], json={"model": "m", "prompt": ["France?", "Italy?"]}).json()
    assert [(choice["index"], choice["text"]) for choice in reply["choices"]] == [(0, "Paris."), (1, "Rome.")]


def test_a_whole_reply_can_be_rebuilt_from_a_stream():
    reply = says("Paris, of course.", truncated=True)
    bodies = []
    for stream_upstream in ("never", "always"):
        answer, (request,) = run([reply], "completions", settings={"stream_upstream": stream_upstream}, stream=False)
        bodies.append(answer.message.to_dict())
    assert (request.body["stream"], bodies[1]) == (True, bodies[0])
