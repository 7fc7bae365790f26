"""Reads from the words of a tool call whether it failed, and whether it waits for a job.

The patterns read lower-case text, and only the ends of a long one. Those for failure are narrow, because a success
taken for a failure can lead to a wrong stop. Those for waiting are wide, because they can only prevent a stop.
"""

import re

from ..text import clip
from .transcript import Call

SHORT_CHARS = 300
"""A command that waits, and a job's status, fit in this. Longer text that says "sleep" or "pending" may be code."""

_FAILURE_LINE = re.compile(
    r"""\n(?: \W{0,4}(?: \w*(?:error|exception)s?(?:\ ?[:>]|\ [a-z]+ing\b|"\ ?:\ ?["{]\w) | failed\b )
              (?!\W*(?:0|none|null|false)\b)
            | fatal: | traceback\ \( | npm\ err | (?:=+\ )?[1-9]\d*\ failed
            | \[?(?:process\ |command\ )?exit(?:ed\ with)?[\ _](?:code|status):?\ -?[1-9] | <returncode>-?[1-9] )""",
    re.VERBOSE,
)
_FAILURE_OPENING = re.compile(
    r"(?:error|invalid|unknown|[a-z]+ failed|http\S* [45]\d\d)\b(?!\W*(?:0|none|null|false)\b)|错误"
)
_FAILURE_PHRASE = re.compile(
    r"error: (?!0|none|null)|\"error\": ?[\"{]\"?\w|not found|no such |denied|refused|timed out|does not exist"
    r"|forbidden|unauthorized|did not (?:appear|match)|could not |cannot |unable to |failed to |syntax error"
    r"|失败(?!\W*0)|找不到|未找到|不存在"
)
_NOTHING_FOUND = re.compile(
    r"no (?:matches|results|files)\b|(?:\(no output\))?\s*\[?exit code:? 1\]?$"
    r"|<returncode>1</returncode>\s*<output>\s*</"
)

_EDITING_TOOL = re.compile(r"edit|replace|patch(?<!dispatch)|write(?!_stdin)")
_EDITING_COMMAND = re.compile(r"sed -i|cat ?>|> ?\S+\.[a-z]|tee |patch|git apply|\.write")

_WAITING_TOOL = re.compile(r"sleep|wait|poll")
_WAITING_COMMAND = re.compile(r"sleep[ (]+(?:-\w+ )?[\d$]|kubectl wait|docker wait|run watch|--watch|--wait")
_STATUS_TOOL = re.compile(
    r"(?<!git_)status|job|(?:task|bash)_?output|progress|health|monitor|logs"
    r"|(?:get|check|describe|read)\w*(?:build|deploy|run|task|operation|pipeline|process|terminal)"
)
_STATUS_COMMAND = re.compile(
    r"status(?<!git status)\b(?!\.)|/health|/jobs?/|\.log\b|\.out\b|ps(?<!\wps) |pgrep|squeue|qstat|kubectl| logs "
    r"|gh run|gh pr checks"
)
_HOST_SAYS_RUNNING = ("[status: running", "<status>running", "process running with")
"""How DSH, Claude Code and Codex mark the output of a job that has not ended."""
_UNDER_WAY = re.compile(
    r"still running|is running|running(?<!not running)(?! \w)|running (?:with|for)|pending\b(?! ?[=(])|queued"
    r"|in.progress|not ready|not yet|waiting(?<!awaiting)|(?:done|ready|finished|completed?)\W{1,4}false"
    r"|stat(?:us|e)\W{1,4}[a-z]+ing\b|运行中|进行中|处理中|排队|等待"
)
_MAYBE_UNDER_WAY = re.compile(
    r"running|building|processing|starting|remaining|no new output|try again|\byet\b|\beta\b|\b[1-9]\d?%|\.\.\.\s*$"
)
_ENDED = re.compile(r"stat(?:us|e)\W{1,4}(?:completed|done|finished|failed|killed|succeeded)|\d passed|not found")
_SAYS_IT_WAITS = re.compile(r"waiting|wait (?:for|until|a )|still (?:running|building|in prog)|poll|等待|还在|仍在")


def fails(call: Call) -> bool:
    """Whether a call failed. Its text is read too: Chat has no flag, and few shells set it for a failed command."""
    if call.error:
        return True
    head = call.result[:SHORT_CHARS].lower().lstrip()
    tail = call.result[max(SHORT_CHARS, len(call.result) - SHORT_CHARS) :].lower()
    if _FAILURE_LINE.search(f"\n{head}{tail}") or _FAILURE_OPENING.match(head):
        return True
    first_line = head.partition("\n")[0]
    return "warn" not in first_line and bool(_FAILURE_PHRASE.search(first_line))


def finds_nothing(call: Call) -> bool:
    """Whether a call says only that there is no match, or ends with the silent exit code 1 by which `grep` says it."""
    return len(call.result) <= SHORT_CHARS and bool(_NOTHING_FOUND.match(call.result.strip().lower()))


def writes_file(call: Call) -> bool:
    """Whether a shell command changes a file."""
    return bool(_EDITING_COMMAND.search(call.arguments[:SHORT_CHARS]))


def waits(call: Call) -> bool | None:
    """Whether a call waits for a job. `None` means that it may, although nothing says so plainly."""
    name = call.name[:SHORT_CHARS].lower()
    if _EDITING_TOOL.search(name):
        return False  # the words of an edit are those of a file
    arguments, result = clip(call.arguments, SHORT_CHARS).lower(), clip(call.result, SHORT_CHARS).lower()
    short_call, short_result = len(call.arguments) <= SHORT_CHARS, len(call.result) <= SHORT_CHARS
    if _WAITING_TOOL.search(name) or any(mark in result for mark in _HOST_SAYS_RUNNING):
        return True
    if _WAITING_COMMAND.search(arguments):
        return True if short_call else None
    asks_for_status = _STATUS_TOOL.search(name) or (short_call and _STATUS_COMMAND.search(arguments))
    if _UNDER_WAY.search(result):
        return True if short_result or asks_for_status else None
    if short_call and says_it_waits(arguments):
        return None
    if short_result and _ENDED.search(result):
        return False
    return None if asks_for_status or (short_result and _MAYBE_UNDER_WAY.search(result) and not fails(call)) else False


def says_it_waits(text: str) -> bool:
    """Whether the model says that it waits for something."""
    return bool(_SAYS_IT_WAITS.search(clip(text, SHORT_CHARS).lower()))
