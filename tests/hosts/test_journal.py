import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from output_loop_guard import Detector, Settings
from output_loop_guard.cli import main
from output_loop_guard.core.recovery import Recovery
from output_loop_guard.hosts import journal

SETTINGS = Settings()
LOOP = Detector("reasoning").feed("\x1b[2J wipe it.\nOK \ud800.\n" * 999)
TRIP = Recovery(SETTINGS).charge(LOOP, "lg_1", can_retry=True)


def write(session="s"):
    journal.record(SETTINGS, TRIP, host="test", model="m", session=session)


def test_several_writers_lose_nothing(journal_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, map(str, range(80))))
    assert sorted(int(trip["session"]) for trip in journal.read(journal_path)) == list(range(80))


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
def test_it_is_private(journal_path):
    write()
    assert journal_path.stat().st_mode & 0o077 == 0


def test_it_is_bounded_and_keeps_the_latest(journal_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILE_BYTES", 2000)
    for number in range(60):
        write(str(number))
    assert sum(file.stat().st_size for file in journal_path.parent.iterdir()) <= 4000
    sessions = [int(trip["session"]) for trip in journal.read(journal_path)]
    assert sessions == list(range(60 - len(sessions), 60))


def test_a_torn_line_costs_only_itself(journal_path, caplog):
    write()
    journal_path.write_bytes(
        b"\xef\xbb\xbf" + journal_path.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"version": 1, "t'
    )
    write()
    assert len(list(journal.read(journal_path))) == 2
    assert "line 3" in caplog.text


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_logged_not_raised(journal_path, caplog):
    journal_path.symlink_to("/dev/full")
    write()
    assert "No space left" in caplog.text


def test_version_1_opens(journal_path, capsys):
    """The format as first released."""
    line = (
        '{"version": 1, "time": "2027-01-02T10:00:00.000+00:00", "host": "dsh", "model": "m", "session": "s", '
        '"action": "retry", "attempt": 1, "signal": "repeated-line", "channel": "text", "start": 5, "keep": 9, '
        '"seen_at": 580, "period": 4, "copies": 143, "excerpt": "OK.\\n"}\n'
    )
    journal_path.write_text(line)
    assert main(["trips", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(line)


def test_the_log_line_keeps_model_text_inert(caplog):
    write()
    (line,) = caplog.messages
    assert (line.isprintable(), "lg_1" in line) == (True, True)


def test_the_table_keeps_model_text_inert(capsys):
    write()
    assert main(["trips"]) == 0
    out = capsys.readouterr().out
    assert "repeated-block" in out
    assert "\\x1b[2J" in out
    assert "\x1b" not in out
