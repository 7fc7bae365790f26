"""What the model is told after a cut. A notice names the next action and never quotes the loop."""

from typing import Literal

from .detect import Channel

Case = Channel | Literal["document"]
"""A `document` is a JSON answer, which is only valid whole."""

_ENGLISH: dict[Case, str] = {
    "reasoning": (
        "Your reasoning began to repeat and was cut off. Do not go over it again. "
        "Take the next step now: call the tool that you need, or write your answer."
    ),
    "text": (
        "Your reply began to repeat and was cut off. What came before is kept. "
        "Continue from there with the next new point or step, without restating anything."
    ),
    "tool": (
        "The arguments of your last tool call began to repeat, so it was cut off and did not run. "
        "Make the call again now, with complete arguments and no needless repetition."
    ),
    "document": "Your answer began to repeat and was discarded. Write the whole JSON document now, without repetition.",
}
_CHINESE: dict[Case, str] = {
    "reasoning": "你的思考出现了重复，已被截断。不要再重新推敲，请直接进行下一步：调用所需的工具，或写出回答。",
    "text": "你的回复出现了重复，已被截断，此前的内容均已保留。请接着写下一个新的要点或步骤，不要复述已有内容。",
    "tool": "你上次工具调用的参数出现了重复，已被截断，没有执行。请现在重新调用，给出完整的参数，避免不必要的重复。",
    "document": "你的回答出现了重复，已被丢弃。请现在重新写出完整的 JSON 文档，不要重复。",
}


def notice_for(case: Case, *, chinese: bool) -> str:
    return (_CHINESE if chinese else _ENGLISH)[case]


def unfinished_call(name: str, arguments: str) -> str:
    """A cut tool call as plain text, so that its good part is kept and nothing can run it."""
    return f"[A call of {name} was cut off and did not run. Its arguments began:]\n{arguments}"
