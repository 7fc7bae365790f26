"""`loop-guard trips`, as a person reads it."""

import json
import os
import subprocess
import sys

import pytest

SESSION = "session-" + "0123456789" * 5
TRIP = {"version": 1, "time": "2027-01-02T23:30:00.000+00:00", "host": "dsh", "session": SESSION, "action": "retry"}


@pytest.mark.skipif(os.name == "nt", reason="the TZ variable")
def test_it_shows_the_session_local_time_and_a_count_of_steps(journal_path):
    trips = [
        TRIP | {"signal": "repeated-line", "channel": "text", "seen_at": 580},
        TRIP | {"signal": "failure", "channel": "tool", "seen_at": 0, "copies": 9},
        TRIP | {"signal": "call-flood", "channel": "tool", "seen_at": 0, "copies": 12, "time": "soon"},
    ]
    journal_path.write_text("".join(json.dumps(trip) + "\n" for trip in trips))
    command = [sys.executable, "-m", "output_loop_guard", "trips"]
    shown = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TZ": "JST-9"}).stdout
    assert [" ".join(line.split()) for line in shown.splitlines()[1:4]] == [
        f"2027-01-03 08:30:00 dsh {SESSION} retry text repeated-line 580",
        f"2027-01-03 08:30:00 dsh {SESSION} retry - failure 9 steps",
        f"soon dsh {SESSION} retry - call-flood 12 rounds",
    ]
