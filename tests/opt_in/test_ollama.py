"""The real Ollama with a model that loops, on its own API. See docs/development.md for how to run these."""

import os
import socket
import subprocess
import sys
import time

import httpx2
import ollama
import pytest
from clients import ask
from real_model_support import HEALTHY_PROMPT, LOOPING_PROMPT, MAX_TOKENS, assert_recovered, repeats
from wire_support import connect

from output_loop_guard.hosts import journal

OLLAMA, GGUF = os.environ.get("LOOP_GUARD_TEST_OLLAMA"), os.environ.get("LOOP_GUARD_TEST_GGUF")
pytestmark = [
    pytest.mark.skipif(not (OLLAMA and GGUF), reason="set LOOP_GUARD_TEST_OLLAMA and LOOP_GUARD_TEST_GGUF"),
    pytest.mark.timeout(1800),
]
URL = "http://127.0.0.1:11434"
MODELFILE = """TEMPLATE "{{ range $i, $m := .Messages }}{{ if $i }}<|im_end|>
{{ end }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if and (eq (len (slice $.Messages $i)) 1) (ne .Role `assistant`) }}<|im_end|>
<|im_start|>assistant
{{ end }}{{ end }}"
SYSTEM You are a helpful AI assistant named SmolLM, trained by Hugging Face
PARAMETER temperature 0
PARAMETER repeat_penalty 1
PARAMETER seed 1
PARAMETER num_thread 1
"""
"""The template leaves a last assistant message open, as those in Ollama's own library do."""
dialects = pytest.mark.parametrize("dialect", ["ollama", "generate"])


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    """Starts Ollama with the model `smol`, and gives the variables for its command."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this in a network namespace with only loopback"
    home = tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(f"FROM {GGUF}\n{MODELFILE}PARAMETER num_predict {MAX_TOKENS}\n")
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_NO_CLOUD": "1"}
    with (
        (home / "log").open("w") as log,
        subprocess.Popen([OLLAMA, "serve"], env=env, stderr=log, stdout=log) as server,
    ):
        try:
            while subprocess.run([OLLAMA, "list"], env=env, capture_output=True).returncode:
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.5)
            subprocess.run([OLLAMA, "create", "smol"], cwd=home, env=env, capture_output=True, check=True)
            yield env
        finally:
            server.terminate()


def smol(http, dialect, prompt, *, stream):
    http.timeout = 900
    return ask(http, dialect, model="smol", prompt=prompt, stream=stream, max_tokens=MAX_TOKENS)


@dialects
@pytest.mark.parametrize(("stream", "sensitivity"), [(True, "default"), (False, "eager")])
def test_the_proxy_recovers(dialect, stream, sensitivity):
    """By default this loop is found at the token limit. An eager guard hangs up on it."""
    with connect("proxy", URL, sensitivity=sensitivity) as http:
        assert_recovered(smol(http, dialect, LOOPING_PROMPT, stream=stream))


@dialects
@pytest.mark.parametrize("stream", [True, False])
def test_a_healthy_answer_is_the_same(dialect, stream):
    with connect("proxy", URL) as http, httpx2.Client(base_url=URL) as direct:
        guarded, plain = (smol(client, dialect, HEALTHY_PROMPT, stream=stream) for client in (http, direct))
    assert "Paris" in plain.text
    assert (guarded.text, guarded.stop, guarded.marker) == (plain.text, "done", None)
    assert guarded.output_tokens == plain.output_tokens


def test_a_spent_budget_is_an_error_that_the_client_shows():
    with (
        connect("proxy", URL, sensitivity="eager", max_trips_per_turn=0) as http,
        pytest.raises(ollama.ResponseError, match="Output loop"),
    ):
        smol(http, "ollama", LOOPING_PROMPT, stream=True)


def test_ollamas_own_command_recovers_under_run(environment, journal_path):
    command = [sys.executable, "-m", "output_loop_guard", "run", "--", OLLAMA, "run", "smol", LOOPING_PROMPT]
    done = subprocess.run(
        command, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    print(done.stdout, done.stderr[-500:])
    first = next(journal.read(journal_path))
    assert (done.returncode, first["action"]) == (0, "retry")
    assert len(done.stdout) >= first["keep"]
    assert not repeats(done.stdout)
