"""What a cut leaves, what the client is told of it, and how a reply ends when the guard gives up."""

import json

import pytest
from clients import ask
from samples import BLOCK, OPENING, prose
from scenarios import FINDINGS, LAST_FINDING, TEXT_LOOP, says
from scripts import ANSWER, LOOPS, call, history
from wire_support import HOSTS, chat_chunk, chat_reply, chat_stream, connect, events, pieces, run, streamed, whole

from output_loop_guard import Detector
from output_loop_guard.hosts import journal
from output_loop_guard.testing import Raw, Reasoning, Reply, ScriptedModel, Text

LINE = BLOCK.splitlines()[0]
hosts = pytest.mark.parametrize("host", HOSTS)
dialects = pytest.mark.parametrize("dialect", ["chat", "messages"])
modes = pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])


def shown_before_the_cut(channel):
    """All that the detector lets pass, and then the rest of that copy or, if the trip comes first, of that line."""
    text, detector = OPENING + BLOCK * 999, Detector(channel)
    loop = next(filter(None, map(detector.feed, pieces(text))))
    whole_copy = OPENING + BLOCK * -(-(detector.safe - 3 - len(OPENING)) // len(BLOCK))
    return whole_copy if len(whole_copy) <= loop.seen_at else text[: text.index("\n", detector.safe - 4) + 1]


@hosts
@dialects
@pytest.mark.parametrize("channel", LOOPS)
def test_one_loop_in_a_stream(host, dialect, channel, journal_path):
    answer, (first, second) = run([LOOPS[channel], ANSWER], dialect, host)
    assert first.done.wait(5)
    assert first.disconnected
    kept = answer.reasoning + answer.text.removesuffix("All done.")
    assert kept == ("" if channel == "tool" else shown_before_the_cut(channel))
    assert len(kept) < 700, "a client sees a few hundred characters of a loop at most"
    assert (answer.stop, answer.calls, answer.text[-9:]) == ("done", [], "All done.")
    assert second.body["messages"][0] == first.body["messages"][0]
    assert [role for role, _ in second.turns] == ["user", "assistant", "user"]
    assert (OPENING in history(second), history(second).count(LINE)) == (True, 1)
    assert "write them" in second.turns[-1].text or channel == "reasoning"
    assert [trip["action"] for trip in journal.read(journal_path)] == ["retry"]


@dialects
@pytest.mark.parametrize("channel", ["reasoning", "text"])
def test_a_whole_reply_holds_one_copy(dialect, channel):
    answer, _ = run([LOOPS[channel], ANSWER], dialect, stream=False)
    assert answer.reasoning + answer.text == OPENING + BLOCK + "All done."


@modes
@pytest.mark.parametrize("again", [FINDINGS, ""], ids=["restarts", "resumes"])
def test_a_retry_that_loops_again_adds_no_copy(stream, again):
    once, _ = run([TEXT_LOOP, ANSWER], "chat", stream=stream)
    twice, requests = run([TEXT_LOOP, says(Text(again, loop=BLOCK)), ANSWER], "chat", stream=stream)
    assert (twice.text, history(requests[2]).count(LINE)) == (once.text, 1)


@dialects
@modes
def test_loops_in_turn_add_up_to_one_message(dialect, stream):
    second = Reply(Reasoning("Now the fix."), Text("It is fixed.\n", loop="And so it goes on, and on.\nYes.\n"))
    third = Reply(Reasoning("Once more."), Text("Done."), call("write", path="a"), call("read", path="b"))
    answer, requests = run([LOOPS["reasoning"], second, third], dialect, stream=stream)
    assert (answer.calls, answer.stop) == ([("write", {"path": "a"}), ("read", {"path": "b"})], "called")
    assert answer.reasoning.endswith("Now the fix.")
    assert (answer.text[:12], answer.text[-5:]) == ("It is fixed.", "Done.")
    assert all(text in "".join(text for _, text in requests[2].turns) for text in (OPENING, "Now the fix."))
    assert dialect == "chat" or [block.type for block in answer.message.content].count("text") == 1


@dialects
@modes
def test_a_reply_that_was_cut_says_so(dialect, stream, journal_path):
    answer, _ = run([TEXT_LOOP, says(LAST_FINDING)], dialect, stream=stream, extra_body={"temperature": 0})
    (trip,) = journal.read(journal_path)
    marker = answer.marker
    assert (marker["id"], marker["attempts"], marker["sampling"]["temperature"]) == (trip["id"], 2, 1.0)
    assert [(it["action"], it["signal"]) for it in marker["trips"]] == [("retry", trip["signal"])]
    assert marker["extra_tokens"] > 700
    assert b'"loop_guard"' in answer.raw.removesuffix(b"data: [DONE]\n\n").rstrip().splitlines()[-1]
    assert answer.output_tokens == pytest.approx(len(answer.text) / 4, abs=3)


@dialects
@modes
@pytest.mark.parametrize("again", ["", prose(1600)], ids=["goes on", "restarts"])
def test_the_reply_keeps_within_the_token_limit(dialect, stream, again):
    script = [
        says(Text(prose(1600) + "\n", loop=BLOCK), obeys_limit=True),
        says(again + prose(9000, 1), obeys_limit=True),
    ]
    answer, _ = run(script, dialect, stream=stream, max_tokens=1000)
    assert 2000 < len(answer.text) <= 4000
    assert answer.stop == "limit"
    assert answer.output_tokens == pytest.approx(len(answer.text) / 4, abs=3)


@dialects
@modes
def test_a_model_that_rewrites_a_long_answer_gets_the_tokens_for_it(dialect, stream):
    text = prose(3000) + "\n" + BLOCK * 100
    answer, _ = run([says(text, obeys_limit=True)], dialect, stream=stream, max_tokens=len(text) // 4 + 20)
    assert (answer.text, answer.stop) == (text, "done")


@dialects
@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_finite_answer_that_fits_the_limit_is_not_lost_to_the_retrys_smaller_one(dialect, in_a_file):
    thought, text = prose(3000, 1), prose(1500) + "\n" + BLOCK * 100 + prose(3000, 2)
    reply = says(Reasoning(thought), call("write", text=text) if in_a_file else text, obeys_limit=True)
    answer, _ = run([reply], dialect, max_tokens=len(thought + text) // 4 + 200)
    assert (answer.calls[0][1]["text"] if in_a_file else answer.text, answer.stop != "limit") == (text, True)


@dialects
def test_a_whole_reply_keeps_what_follows_repetition_that_has_ended(dialect):
    text = BLOCK * 100 + prose(3000)
    answer, requests = run([says(Reasoning(BLOCK * 40), text, truncated=True)], dialect, stream=False)
    assert (answer.text, answer.stop, len(requests)) == (text, "limit", 1)


@pytest.mark.parametrize("dialect", ["ollama", "gemini"])
@modes
def test_a_call_that_arrives_complete_is_known_to_be_finite(dialect, stream):
    answer, requests = run([Reply(call("write", text=BLOCK * 200)), ANSWER], dialect, stream=stream)
    assert (answer.calls, len(requests)) == ([("write", {"text": BLOCK * 200})], 1)


@pytest.mark.parametrize("again", [[], [call("run")]], ids=["the cut one", "the rest"])
def test_a_call_after_the_one_that_looped_keeps_its_place(again):
    script = [Reply(call("mkdir"), call("write", text=BLOCK * 900), call("run")), Reply(call("write"), *again)]
    assert [name for name, _ in run(script, "chat", stream=False)[0].calls] == ["mkdir", "write", "run"]


@modes
def test_kept_and_new_calls_never_share_an_id(stream):
    def numbered(*arguments, finish):
        function = lambda text: {"name": "f", "arguments": text}  # noqa: E731
        calls = [
            {"index": n, "id": f"c{n}", "type": "function", "function": function(a)} for n, a in enumerate(arguments)
        ]
        streamed_calls = [{"tool_calls": [each]} for each in calls]
        return (
            chat_stream(streamed_calls, finish) if stream else whole(chat_reply({"tool_calls": calls}, finish=finish))
        )

    script = [
        numbered('{"a": 1}', '{"b": "' + "so far " * 999, finish="length"),
        numbered('{"b": 2}', finish="tool_calls"),
    ]
    calls = run(script, "chat", stream=stream)[0].message.choices[0].message.tool_calls
    assert len({each.id for each in calls}) == 2


@modes
def test_logprobs_are_left_out_after_a_cut(stream):
    def reply(text, finish):
        logprobs = {"content": [{"token": text, "logprob": -1.0, "top_logprobs": []}]}
        chunk = chat_chunk({"role": "assistant", "content": text}, finish)
        choice = chunk["choices"][0]
        choice |= {"logprobs": logprobs, "message": choice["delta"]} if not stream else {"logprobs": logprobs}
        return Raw(events(chunk)) if stream else Raw([json.dumps(chunk).encode()], headers={})

    answer, _ = run([reply(OPENING + BLOCK * 99, "length"), reply("Done.", "stop")], "chat", stream=stream)
    assert (answer.text, answer.message.choices[0].logprobs) == (OPENING + BLOCK + "Done.", None)


@hosts
@dialects
@modes
def test_a_spent_budget_is_an_error_that_clients_do_not_retry(host, dialect, stream):
    error, requests = run([TEXT_LOOP], dialect, host, stream=stream)
    body = error.body.get("error", error.body)
    assert (len(requests), body["code"]) == (3, "output_loop")
    assert LINE in body["message"]
    assert stream or (error.status_code, body["text"]) == (400, FINDINGS + BLOCK)


@dialects
@modes
def test_a_chat_ui_can_have_a_notice_in_place_of_the_error(dialect, stream):
    answer, _ = run([LOOPS["reasoning"]], dialect, settings={"give_up": "notice"}, stream=stream)
    assert (answer.stop, answer.text.strip()[:12]) == ("done", "[Output loop")


@dialects
@modes
def test_a_batch_job_can_have_the_healthy_text_marked_as_cut_off(dialect, stream):
    answer, _ = run([TEXT_LOOP], dialect, settings={"give_up": "truncate"}, stream=stream)
    assert (answer.stop, answer.marker["trips"][-1]["action"]) == ("limit", "give-up")
    assert answer.text == FINDINGS + BLOCK * (answer.text.count(LINE) if stream else 1)


@dialects
@modes
def test_without_auto_continue_a_cut_answer_is_no_success(dialect, stream):
    error, requests = run([TEXT_LOOP], dialect, settings={"auto_continue": False}, stream=stream)
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


@hosts
@pytest.mark.parametrize(("agent", "asked"), [("litellm/1.81", 3), ("another/1.0", 6)])
def test_aiders_resend_after_an_error_in_a_stream_is_refused(host, agent, asked):
    with ScriptedModel([LOOPS["reasoning"]]) as model, connect(host, model.url) as http:
        first, second = (http.post(**streamed(), headers={"user-agent": agent}) for _ in range(2))
    assert (first.status_code, len(model.requests)) == (200, asked)
    assert (second.status_code, "output_loop" in second.text) == (400 if asked == 3 else 200, True)


@dialects
def test_a_call_released_by_the_cap_ends_in_an_error(dialect):
    error, requests = run([LOOPS["tool"], ANSWER], dialect, settings={"max_held_bytes": 2048})
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


@dialects
def test_half_a_call_is_not_released_after_a_cut(dialect):
    half = Reply(call("read", path="a"), call("write", content=prose(1900)), obeys_limit=True)
    answer, _ = run([Reply(Reasoning(OPENING, loop=BLOCK), obeys_limit=True), half], dialect, max_tokens=400)
    assert (answer.calls, answer.stop) == ([("read", {"path": "a"})], "limit")


def test_a_finished_call_with_no_arguments_is_kept():
    empty = call("list_files").__class__("", name="list_files")
    answer, _ = run([Reply(empty, *LOOPS["tool"].blocks), Reply(call("write", path="a"))], "messages")
    assert answer.calls == [("list_files", {}), ("write", {"path": "a"})]


@modes
@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}},
        {"response_format": {"type": "structural_tag"}},
        {"structured_outputs": {"regex": ".*"}},
        {"guided_regex": ".*"},
        {"json_schema": {"type": "string"}},
        {"grammar": "root ::= .*"},
        {"regex": ".*"},
    ],
    ids=str,
)
def test_constrained_output_is_written_afresh(stream, fields):
    script = [Reply(Text("note: ", loop="so far ")), Reply(Text("Sorry about that."))]
    answer, _ = run(script, "chat", stream=stream, extra_body=fields)
    assert answer.text == "Sorry about that."


@dialects
@modes
@pytest.mark.parametrize("before", ["", "```json\n"])
def test_an_answer_that_opens_as_json_is_one_valid_document(dialect, stream, before):
    script = [Reply(Text(before + '{"note": "', loop="so far ")), Reply(Text('Sorry about that.\n{"note": "good"}'))]
    answer, requests = run(script, dialect, stream=stream)
    assert json.loads(answer.text) == {"note": "good"}
    assert "whole JSON" in requests[1].turns[-1].text


@dialects
@pytest.mark.parametrize("fence", ["", "```json\n"])
def test_json_after_a_preamble_is_never_spliced(dialect, fence):
    document = fence + '[{"id": 1}]'
    script = [says(Text(OPENING + fence + "[\n", loop='  {"id": 1},\n')), says(document)]
    assert run(script, dialect, stream=False)[0].text == OPENING + document
    error, requests = run(script, dialect)  # a stream has shown part of the document
    assert ("Output loop" in str(error), len(requests)) == (True, 1)


@dialects
@pytest.mark.parametrize("before", [OPENING + "```json\n", "Hm.</think>\n"])
def test_json_that_was_asked_for_waits_wherever_it_begins(dialect, before):
    fenced = "```" in before
    again = '```json\n[{"id": 1}]\n```' if fenced else 'Simple.</think>[{"id": 1}]'
    answer, _ = run(
        [Reply(Text(before + "[\n", loop='  {"id": 1},\n')), says(again)], dialect, prompt="Answer in JSON."
    )
    assert answer.text == before + '[{"id": 1}]' + "\n```" * fenced


@modes
@pytest.mark.parametrize("opening", ['```json\n{"a": 1}\n```\n\n', "[1, 2, 3] is the list. "])
def test_prose_after_finished_json_is_kept_and_not_held(stream, opening):
    healthy = opening + prose(1500) + "\n"
    answer, _ = run([Reply(Text(healthy, loop=BLOCK)), ANSWER], "chat", stream=stream)
    assert answer.text == healthy + BLOCK * answer.text.count(LINE) + "All done."
    assert not stream or answer.raw.count(b"data:") > 300, "the frames before the loop pass as they came"


@dialects
def test_finite_repetition_arrives_where_no_retry_is_possible(dialect):
    text = OPENING + "```json\n[\n" + '  {"id": 1},\n' * 2000 + "  {}\n]\n```"
    answer, requests = run([says(text)], dialect)
    assert (answer.text, answer.marker, len(requests)) == (text, None, 1)


@dialects
@modes
def test_past_32_000_characters_the_error_is_loud(dialect, stream):
    error, _ = run([says(OPENING + BLOCK * 900 + "The end.")], dialect, stream=stream)
    assert "Output loop" in str(error)


@modes
@pytest.mark.parametrize("retry", ["<think>Simple.</think>", "Simple.</think>", ""], ids=["tags", "no opening", "none"])
@pytest.mark.parametrize("first", ["<think>", "<think>Hm.</think>", "Hm.</think>"])
def test_inline_reasoning_never_lands_in_the_answer(stream, first, retry, journal_path):
    script = [Reply(Text(first + OPENING, loop=BLOCK), chunk_chars=3), Reply(Text(retry + "Done."), chunk_chars=3)]
    answer, requests = run(script, "chat", stream=stream)
    thought, text = answer.text.split("</think>")
    assert answer.text.count("<think>") == first.count("<think>")
    assert text == ("Done." if first == "<think>" else OPENING + BLOCK * text.count(LINE) + "Done.")
    assert (OPENING in thought) == (first == "<think>")
    assert "think>" not in history(requests[1])
    assert next(journal.read(journal_path))["channel"] == ("reasoning" if first == "<think>" else "text")


@pytest.mark.parametrize("names", [["reasoning"], ["reasoning", "reasoning_content"], ["reasoning_details"]])
def test_mirrored_reasoning_counts_once_and_goes_on_in_the_same_fields(names):
    def reply(text, answer=""):
        details = lambda piece: {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": piece}]}  # noqa: E731
        thoughts = [{name: details(piece).get(name, piece) for name in names} for piece in pieces(text, 60)]
        return chat_stream([*thoughts, {"content": answer}])

    assert len(run([reply(prose(4000))], "chat")[1]) == 1
    answer, _ = run([reply(BLOCK * 99), reply("Simple.", "Done.")], "chat")
    last_thought = next(json.loads(line[5:]) for line in answer.raw.splitlines() if b"Simple." in line)
    assert (answer.text, sorted(last_thought["choices"][0]["delta"])) == ("Done.", sorted(names))


@dialects
def test_the_prompt_reaches_the_detector_and_the_notice(dialect):
    assert len(run([Reply(Text(BLOCK * 150))], dialect, prompt="Say it 150 times.")[1]) == 1
    assert not run([LOOPS["text"], ANSWER], dialect, prompt="请修复这个错误")[1][1].turns[-1].text.isascii()


@dialects
@pytest.mark.parametrize("inline", [False, True])
def test_reasoning_past_its_cap_is_kept_and_the_answer_is_asked_for(dialect, inline, journal_path):
    thought = prose(9000)
    script = [says("<think>" + thought if inline else Reasoning(thought)), ANSWER]
    answer, (_, retry) = run(script, dialect, settings={"max_reasoning_chars": 2000})
    assert answer.text.endswith("All done.")
    assert (thought[:1500] in retry.turns[1].text, thought[:2001] in retry.turns[1].text) == (True, False)
    assert [trip["signal"] for trip in journal.read(journal_path)] == ["reasoning-cap"]


@pytest.mark.parametrize("host", ["sync", "async"])
def test_the_header_holds_across_a_redirect(host):
    moved = Raw([], status=307, headers={"location": "/v2/chat/completions"})
    with ScriptedModel([moved, Reply(Text(BLOCK * 99))]) as model, connect(host, model.url) as http:
        reply = http.post(**streamed(), headers={"x-loop-guard": "off"}, follow_redirects=True)
    assert (reply.status_code, len(model.requests)) == (200, 2)


def test_on_trip_gets_each_trip_and_its_failure_costs_nothing(caplog):
    trips = []

    def on_trip(trip):
        trips.append((trip.action, trip.attempt, trip.loop.channel))
        raise RuntimeError

    with ScriptedModel([LOOPS["reasoning"], ANSWER]) as model, connect("sync", model.url, on_trip=on_trip) as http:
        assert ask(http, "chat").text == "All done."
    assert (trips, "on_trip failed" in caplog.text) == ([("retry", 1, "reasoning")], True)
