"""A threshold that is set is taken literally."""

import random

import pytest
from samples import BLOCK, prose

from output_loop_guard import Detector, Settings, SettingsError

HEALTHY = prose(700) + ".\n"
AFTER = prose(700, 1)
LINE = "Check it again.\n"
_rng = random.Random(0)
RAGGED = "".join(f"Let me write it.\nOK {_rng.choice('abcdefgh')}{_rng.choice('klmnop')}\n" for _ in range(60))
TIC = "".join(f"好的{chr(0x4E00 + _rng.randrange(2000))} " for _ in range(400))
ORIGINAL_ROW = {
    "enabled": True,
    "dryRun": False,
    "autoContinue": True,
    "maxTripsPerTurn": 2,
    "windowChars": 1200,
    "checkEveryChars": 64,
    "minPeriodRepeats": 6,
    "singleLineMinRepeats": 40,
    "singleLineTextMinRepeats": 60,
    "useDominantGram": True,
    "dominantGramCoverage": 0.55,
    "dominantGramMinCount": 24,
    "useFlatTic": True,
    "ticMinCount": 48,
    "ticMinCoverage": 0.25,
    "verbose": False,
}


def signal(text, channel="reasoning", **settings):
    loop = Detector(channel, **settings).feed(HEALTHY + text + AFTER)
    return loop and loop.signal


@pytest.mark.parametrize("copies", [2, 3, 6, 40, 2000])
@pytest.mark.parametrize(
    ("key", "channel", "unit", "name"),
    [
        ("min_period_repeats", "reasoning", BLOCK, "repeated-block"),
        ("min_period_repeats", "text", BLOCK, "repeated-block"),
        ("single_line_min_repeats", "reasoning", LINE, "repeated-line"),
        ("single_line_text_min_repeats", "text", LINE, "repeated-line"),
    ],
)
def test_a_count_of_copies_is_exact(key, channel, unit, name, copies):
    settings = {key: copies, "check_every_chars": 8 if copies < 99 else 16}
    assert signal(unit * (copies - 1), channel, **settings) is None
    assert signal(unit * (copies + 1), channel, **settings) == name


def test_one_line_never_passes_for_a_block():
    assert signal(LINE * 39, min_period_repeats=2, single_line_min_repeats=40) is None


def test_zero_turns_visible_lines_off_for_every_signal():
    assert signal("One. Two. Three.\n" * 5000, "text", single_line_text_min_repeats=0) is None


def test_the_window_does_not_cap_periods():
    assert signal((prose(3000, 5) + "\n") * 4, window_chars=100) == "repeated-block"


def test_dominant_gram():
    assert signal(RAGGED, dominant_gram_min_count=24) == "dominant-gram"
    assert signal(RAGGED, dominant_gram_min_count=70) != "dominant-gram"
    assert signal(RAGGED, dominant_gram_coverage=0.97) != "dominant-gram"
    assert signal(RAGGED, dominant_gram_min_count=24, use_dominant_gram=False) != "dominant-gram"


def test_flat_tic():
    assert signal(TIC, tic_min_coverage=0.25) == "flat-tic"
    assert signal(TIC, "text", tic_min_coverage=0.25) is None
    assert signal(TIC, tic_min_coverage=0.8) is None
    assert signal("好。" * 800, tic_min_count=48) == "flat-tic"
    assert signal("好。" * 500, tic_min_count=700) is None
    assert signal("好。" * 8000, use_flat_tic=False) is None


@pytest.mark.parametrize(
    ("channel", "text", "expected"),
    [
        ("reasoning", BLOCK * 8, "repeated-block"),
        ("reasoning", BLOCK * 5, None),
        ("reasoning", LINE * 39, None),
        ("reasoning", LINE * 45, "repeated-line"),
        ("reasoning", "好。" * 800, "flat-tic"),
        ("reasoning", "-" * 2000, None),
        ("reasoning", "\n" * 2000, None),
        ("text", LINE * 59, None),
        ("text", LINE * 65, "repeated-line"),
    ],
    ids=lambda value: ascii(value)[:16],
)
def test_the_original_row_works_as_written(channel, text, expected):
    assert signal(text, channel, settings=Settings.from_mapping(ORIGINAL_ROW)) == expected


def test_sensitivity_orders_the_trips():
    text = HEALTHY + (prose(90, 3) + " ") * 99
    seen = [Detector("text", sensitivity=level).feed(text).seen_at for level in ("eager", "default", "cautious")]
    assert seen == sorted(set(seen))


def test_disabled_never_trips():
    detector = Detector("reasoning", enabled=False)
    assert detector.feed(BLOCK * 999) is None
    assert detector.safe == len(BLOCK) * 999


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"maxTripPerTurn": 1}, "'maxTripPerTurn'; did you mean 'max_trips_per_turn'"),
        ({"dryRun": "yes"}, "dryRun must be true or false"),
        ({"windowChars": True}, "windowChars must be a whole number"),
        ({"ticMinCoverage": 25}, "ticMinCoverage must be a number from 0.0 to 1.0"),
        ({"sensitivity": "high"}, "sensitivity must be one of cautious"),
        ({"dryRun": True, "dry_run": False}, "same setting"),
        (["dryRun"], "keys with values"),
    ],
)
def test_a_bad_setting_is_named(values, named):
    with pytest.raises(SettingsError, match=named):
        Settings.from_mapping(values)


def test_a_bad_channel_is_named():
    with pytest.raises(SettingsError, match="channel must be one of"):
        Detector("thinking")
