"""The settings as typed keywords, for editors and type checkers.

`tools/write_keywords.py` writes this file from `Settings`. Do not edit it.
"""

from typing import Literal, TypedDict


class SettingsKeywords(TypedDict, total=False):
    enabled: bool
    dry_run: bool
    sensitivity: Literal["cautious", "default", "eager"]
    auto_continue: bool
    max_trips_per_turn: int | None
    steps: Literal["stop", "notice", "off"]
    max_reasoning_chars: int | None
    thinking: Literal["auto", "raw", "signed"]
    notice: str | None
    journal: str | None
    verbose: bool
    give_up: Literal["error", "notice", "truncate"]
    stream_upstream: Literal["auto", "always", "never"]
    max_held_bytes: int
    max_event_bytes: int
    window_chars: int
    check_every_chars: int | None
    min_period_repeats: int | None
    single_line_min_repeats: int | None
    single_line_text_min_repeats: int | None
    use_dominant_gram: bool
    dominant_gram_coverage: float | None
    dominant_gram_min_count: int | None
    use_flat_tic: bool
    tic_min_count: int | None
    tic_min_coverage: float | None
