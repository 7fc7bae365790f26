"""What the model is told after a cut. A notice names the next action and never quotes the loop."""

from typing import Literal

Case = Literal["reasoning", "long-reasoning", "text", "afresh", "document", "tool", "answer-now"]
"""`afresh`: no text was kept. `document`: the answer is only valid whole. `answer-now` follows kept reasoning."""

_MAY_REPEAT = " If the task really needs the repeats, write them all."
_MAY_REPEAT_CHINESE = "如果任务确实需要这些重复内容，请完整写出。"
_ENGLISH: dict[Case, str] = {
    "reasoning": (
        "Your reasoning began to repeat and was cut off. Do not go over it again. "
        "Take the next step now: call the tool that you need, or write your answer."
    ),
    "long-reasoning": (
        "Your reasoning reached its length limit and was cut off. Do not go over it again. "
        "Take the next step now: call the tool that you need, or write your answer."
    ),
    # Small models copy words such as "preamble" and "restating" into a reply to the notice, so this one has none.
    "text": (
        "Your reply was cut off and its repeats were removed; write them all only if the task needs them. "
        "Write the next part, from where it stops and in the same language, and carry on to the end."
    ),
    "afresh": (
        "Your reply began to repeat and was cut off, and the repeats were removed. "
        "Write your answer now, with no preamble." + _MAY_REPEAT
    ),
    "document": (
        "Your answer began to repeat, and was removed with its repeats. "
        "Write the whole JSON document now, with no preamble." + _MAY_REPEAT
    ),
    "tool": (
        "The arguments of your last tool call began to repeat, so it was cut off and did not run. "
        "The repeats were removed. Make the call again now with complete arguments, "
        "and then any other calls that you still need." + _MAY_REPEAT
    ),
    "answer-now": "Now write your answer.",
}
_CHINESE: dict[Case, str] = {
    "reasoning": "你的思考出现了重复，已被截断。不要再重新推敲，请直接进行下一步：调用所需的工具，或写出回答。",
    "long-reasoning": "你的思考已达长度上限，已被截断。不要再重新推敲，请直接进行下一步：调用所需的工具，或写出回答。",
    "text": "你的回复出现了重复，已被截断，重复部分已删除，此前的内容均已保留。请从中断处直接接着写，不要复述已有内容。"
    + _MAY_REPEAT_CHINESE,
    "afresh": "你的回复出现了重复，已被截断，重复部分已删除。请现在直接写出回答。" + _MAY_REPEAT_CHINESE,
    "document": "你的回答出现了重复，已连同重复部分一起删除。请现在重新写出完整的 JSON 文档。" + _MAY_REPEAT_CHINESE,
    "tool": "你上次工具调用的参数出现了重复，已被截断，没有执行，重复部分已删除。"
    "请现在用完整的参数重新调用，然后再进行其余所需的调用。" + _MAY_REPEAT_CHINESE,
    "answer-now": "现在请写出回答。",
}


def notice_for(case: Case, *, chinese: bool) -> str:
    return (_CHINESE if chinese else _ENGLISH)[case]


def unfinished_call(name: str, arguments: str) -> str:
    """A cut tool call as plain text, so that its good part is kept and nothing can run it."""
    return f"[A call of {name} was cut off and did not run. Its arguments began:]\n{arguments}"


def finished_call(name: str, arguments: str) -> str:
    """A call that waits to be delivered with the retry's calls. It has no result yet, so it too is plain text."""
    return f"[This call of {name} is complete and will run, so do not make it again:]\n{arguments}"


def flood(kept: int) -> str:
    """What stands in the history in place of a flood of calls."""
    ran = "Only the first call was" if kept == 1 else f"Only the first {kept} calls were"
    return f"[This reply made the same tool calls over and over, and was cut off. {ran} run; the repeats were not.]"
