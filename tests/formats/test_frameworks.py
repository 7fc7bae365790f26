"""Agent frameworks on the APIs that they use by default, through the proxy."""

import asyncio

import agents
import openai
import pydantic_ai
import pytest
from clients import KEY
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from scenarios import ALL_FINDINGS, LAST_FINDING, PROMPT, REASONING_LOOP, TEXT_LOOP, TOOL_LOOP, says
from scripts import call
from wire_support import proxy

from output_loop_guard.testing import Reasoning, ScriptedModel


def look_up(symbol: str) -> str:
    """Look a symbol up."""
    return f"{symbol} is in config.py"


async def agents_sdk(stream):
    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="fixer", model="m", tools=[agents.function_tool(look_up)])
    # The SDK's shared HTTP client would outlive this test's event loop.
    provider = agents.OpenAIProvider(openai_client=openai.AsyncOpenAI())
    config = agents.RunConfig(model_provider=provider, tracing_disabled=True)
    if not stream:
        return (await agents.Runner.run(agent, PROMPT, run_config=config)).final_output
    result = agents.Runner.run_streamed(agent, PROMPT, run_config=config)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def pydantic(stream):
    agent = pydantic_ai.Agent("openai:m", tools=[look_up])
    if not stream:
        return (await agent.run(PROMPT)).output
    async with agent.run_stream(PROMPT) as result:
        return await result.get_output()


async def langchain(model, stream):
    model, history = model.bind_tools([look_up]), [("user", PROMPT)]
    while True:
        first, *rest = model.stream(history) if stream else [model.invoke(history)]
        message = sum(rest, first)
        if not message.tool_calls:
            return message.text
        results = [
            {"role": "tool", "content": look_up(**c["args"]), "tool_call_id": c["id"]} for c in message.tool_calls
        ]
        history += [message, *results]


FRAMEWORKS = {
    "Agents SDK": (agents_sdk, "responses"),
    "Pydantic AI": (pydantic, "responses"),
    "ChatOpenAI": (lambda stream: langchain(ChatOpenAI(model="m", use_responses_api=True), stream), "responses"),
    "ChatOllama": (lambda stream: langchain(ChatOllama(model="m"), stream), "ollama"),
}


@pytest.fixture(params=[True, False], ids=["stream", "whole"])
def through_the_proxy(request, monkeypatch):
    def run(framework, model):
        with proxy(model.url) as url:
            for name, value in {"OPENAI_BASE_URL": url + "/v1", "OPENAI_API_KEY": KEY, "OLLAMA_HOST": url}.items():
                monkeypatch.setenv(name, value)
            return asyncio.run(FRAMEWORKS[framework][0](request.param))

    return run


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_agent_gets_through_a_loop_in_a_call_and_one_in_its_answer(framework, through_the_proxy):
    script = [
        says(TOOL_LOOP),
        says(Reasoning("Simpler."), call("look_up", symbol="loader")),
        TEXT_LOOP,
        says(LAST_FINDING),
    ]
    with ScriptedModel(script) as model:
        assert ALL_FINDINGS.fullmatch(through_the_proxy(framework, model))
    assert [request.api.name for request in model.requests] == [FRAMEWORKS[framework][1]] * 4
    assert model.requests[2].turns == [("user", PROMPT), ("tool", "loader is in config.py")]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_spent_budget_is_raised_and_not_retried(framework, through_the_proxy):
    with ScriptedModel([REASONING_LOOP]) as model, pytest.raises(Exception, match="Output loop"):
        through_the_proxy(framework, model)
    assert len(model.requests) == 3
