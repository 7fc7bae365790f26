"""Reads from the words of a tool call whether it failed, and whether healthy work could make it again and again.

The patterns read lower-case text, and only the ends of a long one. Those for failure are narrow, because a success
taken for a failure can lead to a wrong stop. The others are wide, because they can only prevent a stop.
"""

import re

from ..text import clip
from .calls import caption, is_input
from .transcript import Call

SHORT_CHARS = 300
"""A command that waits, and a job's status, fit in this. Longer text that says "sleep" or "pending" may be code."""
RECORD_CHARS = 2400
"""This much of a command is searched for a sleep, and this much of a JSON record for its state."""
LAST_CHARS = 100
"""A word such as "starting" hints at a running job only this near the end. Further up, the output has gone past it."""

_FAILURE_LINE = re.compile(
    r"""\n(?: \W{0,4}(?: \w*(?:error|exception)s?(?:\ ?[:>]|\ [a-z]+ing\b|"\ ?:\ ?["{]\w) | failed\b )
              (?!\W*(?:0|none|null|false)\b)
            | fatal: | traceback\ \( | npm\ err | (?:=+\ )?[1-9]\d*\ failed
            | \[?(?:process\ |command\ )?exit(?:ed\ with)?[\ _](?:code|status):?\ -?[1-9] | <returncode>-?[1-9] )""",
    re.VERBOSE,
)
_FAILURE_FIELD = re.compile(r'"(?:exit_?code|returncode)": ?-?[1-9]')
_FAILURE_OPENING = re.compile(
    r"(?:error|invalid|unknown|[a-z]+ failed|http\S* [45]\d\d)\b(?!\W*(?:0|none|null|false)\b)|错误"
)
_FAILURE_PHRASE = re.compile(
    r"error: (?!0|none|null)|\"error\": ?[\"{]\"?\w|not found|no such |denied|refused|timed out|does not exist"
    r"|forbidden|unauthorized|did not (?:appear|match)|could not |cannot |unable to |failed to |syntax error"
    r"|失败(?!\W*0)|找不到|未找到|不存在"
)
_NOTHING_FOUND = re.compile(r"no (?:matches|results|files)\b")
_SILENT_EXIT = re.compile(
    r"""(?: [\W\d] | (?:process\ )?exit(?:ed\ with)?[\ _]code | returncode | (?:no\ )?output | chunk\ id:\ \w+
          | wall\ time | (?:duration_)?seconds | original\ token\ count | metadata )*+""",
    re.VERBOSE,
)
"""Nothing but the words that agents put around a command's output. `grep` and `test` say "no" in this way."""
_ANSWER_ABOUT_AN_ITEM = re.compile(r"already|duplicate|已存在|(?:http\S*|status|code|error|^)\W{0,3}4(?:04|09|10)\b")
_PROBE = re.compile(r'(?:^|["&;] ?)(?:which|command -v|test -\w|grep|rg|diff|cmp) |--check\b|http_code|curl -\w*I')

_BATCH_DONE = re.compile(r"(?:deleted?|updated?|processed|migrated|removed):? [1-9]\d|[1-9]\d+ rows affected")
_COUNTING = re.compile(r"(?<![\w/.])\d+(?: of | ?/ ?)[1-9]\d+(?![\w/])")

_READING_TOOL = re.compile(r"search|fetch|list|browse|visit")
_EDITING_TOOL = re.compile(r"edit|replace|patch(?<!dispatch)|write(?!_stdin)")
_CHANGING_COMMAND = re.compile(
    r"sed -i|cat ?>|> ?\S+\.[a-z]|tee |patch|git apply|\.write|(?:install|checkout|bisect) [^&;]*+(?:&&|;)"
)

_WAITING_TOOL = re.compile(r"sleep|wait|poll")
_SLEEP = re.compile(r'sleep[ (",]+(?:-\w+ )?[\d$.]')
_WAITING_COMMAND = re.compile(
    rf"{_SLEEP.pattern}|kubectl wait|docker wait|run watch|--watch|--wait|timeout /t|settimeout\("
    r'|: ?"wait"|"(?:wait|block)": ?true|"(?:command|keystrokes|chars)": ?""'
)
_STATUS_TOOL = re.compile(
    r"(?<!git_)status|job|batch|(?:task|bash)_?output|progress|health|monitor|logs|inbox|receive"
    r"|(?:get|check|describe|read|retrieve)\w*"
    r"(?:build|deploy|run|task|operation|pipeline|workflow|process|terminal|result|event|message)"
)
_STATUS_COMMAND = re.compile(
    r"status(?<!git status)\b(?!\.)|/health|/jobs?/(?!\w+\.)|\.log\b|\.out(?:put)?\b| logs |batches"
    # Programs that look at processes, clusters, clouds and CI, all of which change by themselves.
    r"|\b(?:ps|pgrep|tail|tmux|nvidia-smi|docker|podman|kubectl|oc|helm|aws|gcloud|az|gh|glab"
    r"|squeue|sacct|scontrol|qstat|bjobs|condor_q|nc|dig|nslookup|ping|pg_isready|lsof|test -\w)(?![^ \"])"
)
_HOST_SAYS_RUNNING = ("[status: running", "<status>running", "process running with")
"""How DSH, Claude Code and Codex mark the output of a job that has not ended."""
_UNDER_WAY = re.compile(
    r"still running|is running|running(?<!not running)(?! \w)|running for|pending\b(?! ?[=(])|queued"
    r"|in.progress|not ready|not yet|please wait|check back|no new output after|starting up|"
    r"waiting(?<!awaiting)|(?:done|ready|finished|completed?)\W{1,4}false"
    r"|stat(?:us|e)\W{1,4}[a-z]+ing\b|(?:http\S*|status|code|^)\W{0,3}202\b(?!\.)"
    r"|运行中|进行中|处理中|生成中|排队|等待|正在|稍[后候]"
    r"|en cours|en attente|pendiente|en curso|en proceso|pendente|em andamento|in corso|bearbeitung|ausstehend"
)
_MAYBE_UNDER_WAY = re.compile(
    r"running|building|processing|starting|creating|loading|remaining|no new |progress|busy|\bwait|"
    r"\byet\b|\beta\b|\b[1-9]\d?%|\.\.\.\s*$"
    r"|^\W*[a-z]+ing\W*$|^000$|(?:result|output|conclusion)\W{1,3}null"
    r"|[à-öø-\u1fff\u3040-\u30ff\uac00-\ud7af]"  # a language whose words for waiting are not known here
)
_PASSING_FAULT = re.compile(
    r"connection (?:refused|reset|timed out)|econnre|(?:failed to|could not|couldn't|unable to) connect|unreachable"
    r"|unavailable|bad gateway|too many requests|rate.limit|try again (?:later|in)|retry.after|get lock|is locked"
    r"|(?:http\S*|status|code|error|^)\W{0,3}(?:429|50[234])\b|curl: \((?:7|28|52|56)\)|exit code:? (?:7|28|52|56)\b"
)
"""A fault that goes away by itself, as when a server has not started yet."""
_ENDINGS = r"complete|done|finish|fail|kill|succe|ok\b|error|cancel|exit|clean|active|not|null|true|false|\d"
_OPEN_STATE = re.compile(rf"(?:stat(?:us|e)|phase)\\?\"?[:=>] ?\\?\"?(?!{_ENDINGS})\w")
"""A field that names a state, and not a final one. There are far fewer words for final states than for the rest."""
_ENDED = re.compile(r"stat(?:us|e)\W{1,4}(?:completed|done|finished|failed|killed|succeeded)|command not found")
_TESTS_ENDED = re.compile(r"\d (?:passed|failed|passing|failing)\b")
_STILL_RUNS = re.compile(
    r"still (?:running|building|in prog)|wait(?:ing)? (?:for|on) .{0,50}(?:finish|complete|job|build|agent)|还在|仍在"
)
_SAYS_IT_WAITS = re.compile(rf"waiting|wait (?:for|until|a )|poll|not (?:\w+ )?yet|等待|{_STILL_RUNS.pattern}")


def fails(call: Call) -> bool:
    """Whether a call failed. Its text is read too: Chat has no flag, and few shells set it for a failed command."""
    if call.error:
        return True
    head = call.result[:SHORT_CHARS].lower().lstrip()
    ends = f"\n{head}{call.result[max(SHORT_CHARS, len(call.result) - SHORT_CHARS) :].lower()}"
    if _FAILURE_LINE.search(ends) or _FAILURE_FIELD.search(ends) or _FAILURE_OPENING.match(head):
        return True
    first_line = head.partition("\n")[0]
    return "warn" not in first_line and bool(_FAILURE_PHRASE.search(first_line))


def finds_nothing(call: Call) -> bool:
    """Whether a call says only that there is no match."""
    return len(call.result) <= SHORT_CHARS and bool(_NOTHING_FOUND.match(call.result.strip().lower()))


def failure_may_be_expected(call: Call) -> bool:
    """Whether a failure may be the answer about one item of many, or that of a check which follows a change."""
    if edits(call):
        return False
    arguments, result = call.arguments[:SHORT_CHARS], call.result[:SHORT_CHARS].lower()
    return bool(
        finds_nothing(call)
        or _SILENT_EXIT.fullmatch(result)
        or _ANSWER_ABOUT_AN_ITEM.search(result)
        or _PROBE.search(arguments)
        or _CHANGING_COMMAND.search(arguments)
    )


def edits(call: Call) -> bool:
    """Whether a call goes to a tool that edits. Its words are those of a file, and say nothing about the call."""
    return bool(_EDITING_TOOL.search(call.name[:SHORT_CHARS].lower()))


def looks_up(call: Call) -> bool:
    """Whether a call goes to a tool whose only use is what it returns."""
    return bool(_READING_TOOL.search(call.name[:SHORT_CHARS].lower()))


def acts_unseen(call: Call) -> bool:
    """Whether a call changes something that its result does not show: a key press, or one batch of many rows."""
    if len(call.result) > SHORT_CHARS:
        return False
    return bool(is_input(call.name, call.arguments) or _BATCH_DONE.search(call.result.lower())) and not fails(call)


def counts_rounds(text: str) -> bool:
    """Whether the model counts towards a set end, as in "run 7 of 40"."""
    return bool(_COUNTING.search(clip(text, SHORT_CHARS)))


def waits(call: Call) -> bool | None:
    """Whether a call waits for a job. `None` means that it may, although nothing says so plainly."""
    name = call.name[:SHORT_CHARS].lower()
    if edits(call):
        return False
    arguments, result = clip(call.arguments, SHORT_CHARS).lower(), clip(call.result, SHORT_CHARS).lower()
    short_call, short_result = len(call.arguments) <= SHORT_CHARS, len(call.result) <= SHORT_CHARS
    if _WAITING_TOOL.search(name) or any(mark in result for mark in _HOST_SAYS_RUNNING):
        return True
    if _WAITING_COMMAND.search(arguments):
        return True if short_call else None
    if not short_call and _SLEEP.search(call.arguments, 0, RECORD_CHARS):
        return None
    asks_for_status = _STATUS_TOOL.search(name) or (short_call and _STATUS_COMMAND.search(arguments))
    if not asks_for_status and _TESTS_ENDED.search(result):
        return False  # a test report says "running" and "0 pending" too
    if _UNDER_WAY.search(result):
        return True if short_result or asks_for_status else None
    if _OPEN_STATE.search(call.result[:RECORD_CHARS].lower() if result.startswith(("{", "[")) else result):
        return True if asks_for_status else None
    if _PASSING_FAULT.search(result) or says_it_waits(caption(arguments)):
        return None
    if short_result and _ENDED.search(result):
        return False
    if short_result and _MAYBE_UNDER_WAY.search(result[-LAST_CHARS:]) and not fails(call):
        return True if asks_for_status else None
    return None if asks_for_status else False


def says_it_waits(text: str) -> bool:
    """Whether the model says that it waits for something."""
    return bool(_SAYS_IT_WAITS.search(clip(text, SHORT_CHARS).lower()))


def says_a_job_runs(text: str) -> bool:
    """Whether the model says that a job has not ended. A model that only waits may be waiting for an absent person."""
    return bool(_STILL_RUNS.search(clip(text, SHORT_CHARS).lower()))
