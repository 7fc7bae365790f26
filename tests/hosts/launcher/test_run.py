"""`loop-guard run` as its user meets it: a real command, with real signals and a real terminal."""

import contextlib
import os
import select
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import psutil
import pytest
from samples import BLOCK, OPENING
from scripts import ANSWER, LOOPS, wait_for

from output_loop_guard.hosts.launcher.launch import bypassing
from output_loop_guard.testing import Reasoning, Reply, ScriptedModel, Text

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and terminals")

RUN = [sys.executable, "-m", "output_loop_guard", "run"]
CLIENTS = """
import anthropic, openai
question = dict(model="m", max_tokens=4000, messages=[{"role": "user", "content": "Fix the import."}])
for chunk in openai.OpenAI().chat.completions.create(stream=True, **question):
    print(chunk.choices[0].delta.content or "" if chunk.choices else "", end="")
print(anthropic.Anthropic().messages.create(**question).content[0].text)
"""
ECHO_SIGNALS = """
import os, signal, sys
names = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, names)
print("ready", flush=True)
while (number := signal.sigwait(names)) != signal.SIGTERM:
    print("got", number.name, flush=True)
sys.exit(7)
"""


@pytest.fixture
def place(tmp_path):
    """Keywords that start a process in an empty home, with none of this machine's keys or proxies."""
    env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LOOP_GUARD_JOURNAL") if name in os.environ}
    return {"env": env | {"HOME": str(tmp_path)}, "cwd": tmp_path}


def run(place, *words, **keywords):
    return subprocess.run([*RUN, *words], capture_output=True, text=True, timeout=120, **place, **keywords)


def test_each_key_reaches_its_own_upstream_and_one_line_sums_up(place, journal_path):
    with ScriptedModel([LOOPS["reasoning"], ANSWER]) as one, ScriptedModel([ANSWER]) as two, ScriptedModel([]) as other:
        place["env"] |= {"OPENAI_BASE_URL": one.url + "/api/v4", "OPENAI_API_KEY": "first"}
        place["env"] |= {"ANTHROPIC_BASE_URL": two.url, "ANTHROPIC_API_KEY": "second"}
        place["env"] |= {"LOOP_GUARD_UPSTREAM": other.url, "HTTP_PROXY": other.url}
        done = run(place, "--", sys.executable, "-c", CLIENTS)
    assert (done.returncode, done.stdout) == (0, "All done.All done.\n")
    assert [(r.path, r.headers["authorization"]) for r in one.requests] == [
        ("/api/v4/chat/completions", "Bearer first")
    ] * 2
    assert [(r.path, "second" in str(r.headers)) for r in two.requests] == [("/v1/messages", True)]
    assert other.requests == []
    [line] = done.stderr.splitlines()
    assert line.startswith("loop-guard: 2 requests guarded, 1 loop cut, up to about 3,")
    assert journal_path.read_text().count("\n") == 1


def test_upstream_overrides_and_a_dry_run_claims_no_saving(place):
    with ScriptedModel([Reply(Reasoning(OPENING, loop=BLOCK), obeys_limit=True), ANSWER]) as model:
        place["env"] |= {"OPENAI_API_KEY": "x", "ANTHROPIC_API_KEY": "x"}
        done = run(place, "--upstream", model.url, "--dry-run", sys.executable, "-c", CLIENTS)
    assert [request.path for request in model.requests] == ["/v1/chat/completions", "/v1/messages"]
    assert "0 loops cut, 0 tokens saved; 1 loop seen and left uncut" in done.stderr


@pytest.mark.parametrize("stream", [True, False])
def test_a_loop_that_ran_to_the_servers_own_limit_saves_nothing(place, stream):
    ask = f"""
import json, os, urllib.request
body = json.dumps(dict(model="m", stream={stream}, messages=[dict(role="user", content="Fix the import.")]))
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()).read()
"""
    with ScriptedModel([Reply(Text(OPENING + BLOCK * 30), truncated=True), ANSWER]) as model:
        done = run(place, "--upstream", model.url, sys.executable, "-c", ask)
    assert done.stderr == "loop-guard: 1 request guarded, 1 loop cut, 0 tokens saved\n"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("trusted", [True, False])
def test_an_https_upstream_needs_a_certificate_that_the_command_trusts(place, tmp_path, trusted):
    make = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *make.split()], cwd=tmp_path, capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        place["env"]["OPENAI_BASE_URL"] = f"https://127.0.0.1:{server.server_port}"
        place["env"] |= {"NODE_EXTRA_CA_CERTS": "cert"} if trusted else {}
        fetch = "import os, urllib.request as r; print(r.urlopen(os.environ['OPENAI_BASE_URL'] + '/cert').status)"
        done = run(place, "--", sys.executable, "-c", fetch)
    assert done.stdout == "200\n" if trusted else "HTTP Error 502" in done.stderr


def test_input_open_files_arguments_and_status_are_the_commands_own(place):
    read, write = os.pipe()
    os.write(write, b"piped ")
    os.close(write)
    script = f'cat /dev/fd/{read} -; printf "%s|" "$@"; yes | head -c 1; exit 3'
    done = run(place, "--", "sh", "-c", script, "sh", "--", "--dry-run", "a b", input="typed ", pass_fds=[read])
    os.close(read)
    assert (done.returncode, done.stdout) == (3, "piped typed --|--dry-run|a b|y")
    assert done.stderr.startswith("loop-guard: no request came through; probably it made no model call")


@pytest.mark.parametrize("name", ["INT", "KILL", "PIPE"])
def test_death_by_a_signal_is_passed_up(place, name, request):
    # A test run that was started in the background ignores SIGINT, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    done = run(place, "--", "sh", "-c", f"kill -{name} $$")
    assert (done.returncode, done.stderr.count("\n")) == (-signal.Signals["SIG" + name], 1)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--", "no-such-\x1b[2J"], 127, "no-such-\\x1b[2J: command not found"),
        (["--", "/"], 126, "Permission denied"),
        ([], 2, "name the command"),
        (["--upstream", "localhost:1", "true"], 2, "starts with http"),
    ],
)
def test_a_command_that_cannot_start_gets_a_clear_error(place, words, status, said):
    done = run(place, *words)
    assert (done.returncode, said in done.stderr) == (status, True)


def test_what_cannot_be_guarded_runs_untouched_and_is_reported(place, tmp_path):
    (tmp_path / "claude").write_text('echo "$# ${ANTHROPIC_BASE_URL-unset}"')
    (tmp_path / "claude").chmod(0o755)
    done = run(place, "--", "./claude")
    assert (done.returncode, done.stdout) == (0, "0 unset\n")
    assert "no request came through; anthropic unguarded: it has no API key" in done.stderr
    assert run(place, "--explain", "--", "./claude").stdout.startswith("anthropic unguarded")


def test_signals_sent_to_the_launcher_reach_the_command(place):
    with subprocess.Popen(
        [*RUN, sys.executable, "-c", ECHO_SIGNALS], stdout=subprocess.PIPE, text=True, **place
    ) as job:
        assert job.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            job.send_signal(number)
            assert job.stdout.readline() == f"got {number.name}\n"
        job.terminate()
        assert job.wait(30) == 7


@contextlib.contextmanager
def shell(place):
    """An interactive shell on a terminal, as a function that types keys and waits for some text."""
    master, slave = os.openpty()
    login = "import os; os.login_tty(0); os.execvp('bash', ['bash', '--norc', '-i'])"
    place["env"]["PS1"] = "prompt> "
    screen = []

    def press(keys, until):
        os.write(master, keys.encode())
        start = len(screen)
        while until not in "".join(screen[start:]):
            assert select.select([master], [], [], 60)[0], f"no {until!r} in {screen}"
            screen.append(os.read(master, 4096).decode())
        return "".join(screen)

    with subprocess.Popen([sys.executable, "-c", login], stdin=slave, **place) as process:
        try:
            press("", "prompt> ")
            yield press, psutil.Process(process.pid)
        finally:
            for member in (*psutil.Process(process.pid).children(recursive=True), process):
                member.kill()
            os.close(master)
            os.close(slave)


def test_ctrl_c_arrives_once_and_job_control_works(place, tmp_path):
    (tmp_path / "echo.py").write_text(ECHO_SIGNALS)
    with shell(place) as (press, bash):
        press(f"{' '.join(RUN)} {sys.executable} echo.py\n", "ready")
        launcher, command = bash.children(recursive=True)
        press("\x03", "got SIGINT")
        # A full-screen program reads Ctrl-Z as a key and then stops only itself.
        for stop in (lambda: press("\x1a", "Stopped"), lambda: (command.suspend(), press("", "Stopped"))):
            stop()
            assert (launcher.status(), command.status()) == (psutil.STATUS_STOPPED,) * 2
            press("fg\n", "echo.py")
            wait_for(lambda: psutil.STATUS_STOPPED not in (launcher.status(), command.status()))
        launcher.terminate()
        press("", "prompt> ")
        screen = press("echo status $?\n", "status 7")
    assert (screen.count("got SIGINT"), screen.count("loop-guard: ")) == (1, 1)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {}),
        ({"https_proxy": "p"}, {"NO_PROXY": "here", "no_proxy": "here"}),
        ({"HTTP_PROXY": "p", "no_proxy": "a.test"}, {"NO_PROXY": "a.test,here", "no_proxy": "a.test,here"}),
        ({"HTTP_PROXY": "p", "NO_PROXY": "*"}, {}),
    ],
)
def test_the_private_proxy_is_exempt_from_the_environments_proxy(before, after):
    assert bypassing(before, "here") == before | after
