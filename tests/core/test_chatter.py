import pytest

from output_loop_guard.core.chatter import chatter_length
from output_loop_guard.core.notices import notice_for

REST = "5. The cache is never emptied."


@pytest.mark.parametrize(
    "chatter",
    [
        "Sorry about that. ",
        "I apologize for the repetition. Here is the rest:\n\n",
        "Sorry, I got stuck in a loop. Let me continue from where I left off.\n",
        "You’re right. Continuing:\n",
        "Sure, here's the next part of the report:\n\n",
        "Here's the updated response:\n\n",
        "I'm ready to continue.\n\n",
        "What would you like? ",
        "抱歉，刚才的内容出现了重复。好的，我继续：\n",
        notice_for("text", chinese=False) + "\n\n",
    ],
)
def test_a_reply_to_the_notice_is_trimmed(chatter):
    assert chatter_length(chatter + REST, amid_answer=True) == len(chatter)


@pytest.mark.parametrize(
    "content",
    [
        "Try again. If that fails, restart the router.",
        "Continue.\nThe installer then asks for a folder.",
        "Apologetics: the defence of a doctrine.",
        "I am sorry for the loss. He was a good friend.",
        "Got it.\nUnderstood.\nWill do.",
        "Here is the rest area. It has water.",
        "Here is the complete code:\n```python",
        '"Sorry about that," said the keeper.',
        "Sorry for the repetition, but the port must be 8080.",
        "继续。然后点击安装。",
    ],
)
def test_content_that_only_sounds_like_one_is_kept(content):
    assert chatter_length(content, amid_answer=True) == 0


@pytest.mark.parametrize(
    "answer", ["Sure. It is 4.", "Sorry, I could not find the loop in your code.", "抱歉，表中没有重复的行。"]
)
def test_the_start_of_an_answer_may_speak_to_the_user(answer):
    assert chatter_length(answer, amid_answer=False) == 0
