"""What is said about an agent that makes no progress: two notices for the model, then a message for the user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .calls import describe, quote
from .progress import Signal
from .transcript import Step


@dataclass(frozen=True, slots=True)
class Wording:
    """The sentences of one language."""

    faults: Mapping[Signal, str]
    """What is not working."""
    advice: Mapping[Signal, str]
    """What to do instead."""
    first: str
    firm: str
    stop: str
    wait: str


ENGLISH = Wording(
    faults={
        "repeat": "the same calls keep returning the same results",
        "failure": "each variation of the call fails in the same way",
        "paging": "the pages that come back are pages already seen",
        "narration": "the same things are said again, and no tool is called",
    },
    advice={
        "repeat": (
            "Use the results that you already have, and take a different step. "
            "If you are waiting for a job, say that you are waiting, and sleep between checks."
        ),
        "failure": (
            "Read the error, check the assumption behind the call, and try a different approach. "
            "If you are going through a list and expect these failures, do the rest of it in one step."
        ),
        "paging": "Stop paging, and work with the pages that you have.",
        "narration": "Make the tool call now, in the required form, or give your final answer.",
    },
    first="Your last {steps} steps brought nothing new: {fault} ({repeated}). {advice}",
    firm=(
        "You have now gone {steps} steps without progress: {fault} ({repeated}). Do not do this again. {advice} "
        "If nothing else can work, tell the user what blocks you and end your turn. Otherwise it may be ended for you."
    ),
    stop="The agent was stopped after {steps} steps without progress, and two notices: {fault} ({repeated}).",
    wait=(
        "You have waited for {steps} steps and nothing has changed ({repeated}). Check that the job is still alive. "
        "If it is, wait longer between checks. If it is not, take a different step."
    ),
)
CHINESE = Wording(
    faults={
        "repeat": "相同的调用一直返回相同的结果",
        "failure": "调用虽有改动，却总是以同样的方式失败",
        "paging": "返回的页面都是已经看过的",
        "narration": "反复说同样的话，却没有调用任何工具",
    },
    advice={
        "repeat": "请利用已有的结果，换一个不同的步骤。如果是在等待任务，请说明你在等待，并在两次检查之间 sleep。",
        "failure": (
            "请仔细阅读错误信息，检查调用所依据的假设，然后换一种方法。"
            "如果是在逐项处理且这些失败在意料之中，请在一步之内处理完其余各项。"
        ),
        "paging": "请停止翻页，使用已经取得的内容。",
        "narration": "请立即按要求的格式调用工具，或者给出最终答案。",
    },
    first="你最近的 {steps} 步没有带来任何新进展：{fault}（{repeated}）。{advice}",
    firm=(
        "你已经连续 {steps} 步没有进展：{fault}（{repeated}）。不要再这样做。{advice}"
        "如果别无他法，请告诉用户你遇到了什么阻碍，并结束本轮，否则本轮可能会被终止。"
    ),
    stop="智能体连续 {steps} 步没有进展，两次提醒无效，已被终止：{fault}（{repeated}）。",
    wait=(
        "你已经等待了 {steps} 步，情况没有任何变化（{repeated}）。请确认任务是否仍在运行。"
        "如果是，请延长检查的间隔；如果不是，请换一个步骤。"
    ),
)


def what_repeated(steps: Sequence[Step]) -> str:
    """One line that shows the latest step, and the one before it if that is another call of a cycle."""
    if not steps[-1].calls:
        return f"`{quote(steps[-1].text) or '…'}`"
    lines = [describe(step.calls[0].name, step.calls[0].arguments) for step in steps if step.calls]
    return ", ".join(dict.fromkeys(lines))
