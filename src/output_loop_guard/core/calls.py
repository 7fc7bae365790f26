"""Compares tool calls and their results, and shows a call in one line."""

import re

from ..text import printable

COMMAND_CHARS = 1000
"""Longer arguments carry a file or a program, and are compared as they are."""
NAME_CHARS = 100
"""A tool's name fits in this, and so does the start of a command that shows what kind of command it is."""
ID_RESULT_CHARS = 128
"""Twice the length of a SHA-256 hash."""
MAX_ASKED_ROUNDS = 100
"""A larger number in a prompt is work for a script, or is about something else."""
END_LINES = 8
"""A long result states its time or duration within this many lines of its start or end."""

_COMMAND = re.compile(r'"(?:command|cmd|code|script|plan)"\s*:')
_OPENING_COMMENTS = re.compile(r'(?<=")(?:# (?:[^"\\]|\\[^n])*+\\n)++(?!")')
_INPUT_TOOL = re.compile(
    r"(?<![a-z])(?:computer|(?:hot)?keys?$|key(?:press|board)|press|scroll|click|swipe|tap|mouse|move$|walk|step|tick"
    r"|advance|next|undo|roll)(?![a-z])"
)
_INPUT_COMMAND = re.compile(r'xdotool|pyautogui|send-keys|shell input |"action": ?"(?:key|press|scroll|move)')
_ROUNDS = re.compile(
    r"(?<![\d.,])(\d{1,3})(?: ?[次遍轮]|x\b"
    r"|(?: \w{1,20})? (?:times|rounds|runs|rolls|dice|samples|copies|calls|requests)\b)"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_CAPTION = re.compile(r'"(?:description|explanation|justification)"\s*:\s*"(?:[^"\\]|\\.)*+"')

# The patterns for noise read lower-case bytes. Each begins with fixed characters, which lets the search skip quickly.
_TIME_OR_HEX_ID = re.compile(
    rb"""[0-9a-f](?<![0-9a-z].)(?=[0-9a-f.:hmnsux\ \xe7])(?:
        (?<=\d)(?: \d{3}-\d\d-\d\d[t\ ]\d\d[:_]\d\d[\d:_.,]*    # 2031-05-04T10:20:30.5
                 | \d?:\d\d(?::\d\d[\d.,]*|\b)                  # 10:20 and 10:20:30
                 | (?:\d*+[hm]\ ?\d)?[\d.]{0,20}+\ ?            # 1m3.5s, 20 ms, and seconds in Chinese
                   (?:[num]?s|secs?|(?:milli)?seconds?|\xe7\xa7\x92)(?![a-z])
                 | (?<=0)x[0-9a-f]{8,} )                        # an address in memory
      | (?=[0-9a-f]{6})(?: [0-9a-f]{7}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}  # a UUID
                         | (?!(?<=\d)\d*+(?![a-f]))[0-9a-f]++ )         # a hash; digits alone may be a count
    )""",
    re.VERBOSE,
)
_VALUE = rb"""["':=\ #]{0,4}[a-z_-]{0,24}+\d[\w.-]*"""
_ID = re.compile(r"\b[0-9a-f]{7}[0-9a-f-]*+")
_REQUEST_LABELS = ("request", "trace", "chunk", "call", "correlation")
# `roundsStarted` is the counter in the answer of DSH's `get_goal`, which goes up whatever the model does.
_LABELLED_NOISE = {
    **{label: re.compile(label + rb"[ _-]?id" + _VALUE) for label in map(str.encode, _REQUEST_LABELS)},
    **{
        label: re.compile(label + _VALUE)
        for label in (b"req_", b"pid", b"attempt", b"/tmp/tmp", b"/pytest-", b"with seed", b"roundsstarted")
    },
    # Seconds or milliseconds since 1970.
    **{label: re.compile(label + rb"""["':= ]{1,4}1\d{9}[\d.]*""") for label in (b'"ts', b"ated", b"_at")},
    **{
        label: re.compile(label + rb"""(?:stamp|_?ms|_s\w*)?["':= ]{1,4}\d[\d.]*""")
        for label in (b"time", b"duration", b"elapsed", b"took", b"latency")
    },
}


def request_key(name: str, arguments: str) -> int:
    """Equal for two calls that ask the same. What a model writes beside a command or above it does not count."""
    if len(arguments) <= COMMAND_CHARS and _COMMAND.search(arguments):
        arguments = _OPENING_COMMENTS.sub("", _CAPTION.sub("", arguments))
    return hash((name, arguments))


def caption(arguments: str) -> str:
    """What a model wrote beside a command or above it, to say what the command is for."""
    return " ".join(_CAPTION.findall(arguments) + _OPENING_COMMENTS.findall(arguments))


def is_input(name: str, arguments: str) -> bool:
    """Whether a call is a key press, a scroll or a move in a game, which healthy work makes many times in a row."""
    words = _WORD_START.sub("_", name[:NAME_CHARS]).lower()
    return bool(_INPUT_TOOL.search(words) or _INPUT_COMMAND.search(arguments, 0, NAME_CHARS))


def is_mostly_id(result: str) -> bool:
    """Whether one hash or UUID makes up half of a result. Unless it names the request, it may be the very answer."""
    if len(result) > ID_RESULT_CHARS or any(label in result.lower() for label in _REQUEST_LABELS):
        return False
    return any(2 * len(found) >= len(result) for found in _ID.findall(result))


def asked_rounds(prompt: str) -> int:
    """How often a person asks for something to be done, as in "roll the die 20 times", or 0."""
    counts = [int(found) for found in _ROUNDS.findall(prompt)]
    return max([count for count in counts if count <= MAX_ASKED_ROUNDS], default=0)


def without_reminders(result: str) -> str:
    """A result without the notes that Claude Code appends to it, unless one of them passes on a person's message."""
    if not result[-NAME_CHARS:].rstrip().endswith("</system-reminder>"):
        return result
    own, _, reminders = result.partition("\n\n<system-reminder>")
    return result if "user sent" in reminders else own


def split_result(result: str, max_chars: int) -> tuple[bytes, int]:
    """The ends of a result without times, durations and ids, and a key for all that lies between those ends.

    Patterns read only the ends, so their cost has a bound. The key keeps results apart that differ only in the middle.
    """
    middle = ""
    if len(result) > max_chars:
        # Counting lines keeps the middle the same when a duration before it gains a digit.
        half = max_chars // 2
        head = "\n".join(result[:half].split("\n", END_LINES)[:-1]) or result[:half]
        tail = "\n".join(result[-half:].rsplit("\n", END_LINES)[1:]) or result[-half:]
        result, middle = f"{head}\n{tail}", result[len(head) : -len(tail)]
    ends = result.encode(errors="surrogatepass").lower()
    for label, pattern in _LABELLED_NOISE.items():
        if label in ends:
            ends = pattern.sub(b"", ends)
    return _TIME_OR_HEX_ID.sub(b"", ends), hash(middle)


def quote(text: str, max_chars: int = 80) -> str:
    """The start of a model's text as one inert line: it cannot close a tag, a code span or the quotation itself."""
    start = text[: 4 * max_chars]
    line = " ".join(start.split()).replace("<", "‹").replace(">", "›").replace("`", "'")
    line = printable(line[: max_chars + 1])
    return line[:max_chars] + ("…" if len(line) > max_chars or len(start) < len(text) else "")


def describe(name: str, arguments: str) -> str:
    """A call as one short, inert line."""
    return "`" + f"{quote(name, 40)} {quote(arguments)}".strip() + "`"
