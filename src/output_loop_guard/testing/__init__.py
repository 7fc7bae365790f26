"""A scripted model on loopback, for testing an agent against loops.

It speaks OpenAI's Chat Completions, Responses and legacy Completions, Anthropic's Messages, Ollama's own API and
Gemini's, and needs only the standard library::

    with ScriptedModel([Reply(Reasoning("Plan. ", loop="Wait.\\nOK.\\n")), Reply(Text("Done."))]) as model:
        run_my_agent(base_url=model.url)
    assert len(model.requests) == 2
"""

from .script import Raw, Reasoning, Reply, Request, Text, ToolCall, Turn
from .server import ScriptedModel

__all__ = ["Raw", "Reasoning", "Reply", "Request", "ScriptedModel", "Text", "ToolCall", "Turn"]
