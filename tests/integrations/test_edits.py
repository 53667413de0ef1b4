"""A person corrects a guarded call while its process waits."""

import asyncio
import json
from typing import Annotated

import agents
import pytest
from pydantic import AfterValidator, BaseModel, Field

from hub.integrations.openai_agents import controlled
from tests.client.operator import APPLIED, client, operator  # noqa: F401
from tests.client.support import PATIENT, calls
from tests.integrations import scripted

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("setup")
FRAMEWORKS = [scripted.langchain, scripted.langchain_sync, scripted.agents_sdk, scripted.pydantic]
SECRET = "sk-proj-" + "a1B2c3D4" * 5
SENT = {"amount": 40, "api_key": SECRET, "card": {"cardName": "blue"}}
TURNS = [[("c1", "refund", json.dumps(SENT))]]
Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Card(BaseModel):
    name: str = Field("first", alias="cardName")


async def with_edits(operator, work, *edits):
    """What came of each edit, and of the work."""
    task = asyncio.ensure_future(work)
    results = [await asyncio.to_thread(operator.answer, "approve", args=each) for each in edits]
    return results, await asyncio.wait_for(task, PATIENT)


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_only_an_edit_that_the_tool_gets_as_written_is_taken(framework, client, operator):
    ran = []

    def refund(amount: int, api_key: str, card: Card, fee: Cents = 0) -> str:
        ran.append((amount, api_key, card.name))
        return "refunded"

    edits = [{"amount": "lots"}, {"card": {"name": "red"}}, {"fee": 2}, {"amount": "25"}]
    work = framework(client, [refund], TURNS, ["refund"])
    results, _ = await with_edits(operator, work, *edits)
    assert [state for state, _ in results] == ["refused"] * 3 + ["applied"]
    for (_, why), name in zip(results, ("amount: ", "card.name", "fee"), strict=False):
        assert name in why
    assert ran == [(25, SECRET, "blue")]
    run = operator.run()
    (call,) = calls(run, "tool")
    assert (call["outcome"], int(call["args"]["amount"])) == ("ok", 25)
    sent = operator.hub.get(f"/api/runs/{run['id']}/calls/{calls(run, 'llm')[-1]['n']}")["input"]
    assert "A person changed these arguments" in json.dumps(sent)


async def test_an_edit_does_not_get_past_the_tools_own_guardrail(client, operator):
    ran = []

    @agents.tool_input_guardrail
    def small(data):
        verdict = agents.ToolGuardrailFunctionOutput
        is_large = json.loads(data.context.tool_arguments)["amount"] > 100
        return verdict.reject_content("too much") if is_large else verdict.allow()

    @agents.function_tool(tool_input_guardrails=[small], strict_mode=False)
    def refund(amount: int):
        ran.append(amount)

    work = scripted.run_agents(client, [controlled(refund, approve=True)], TURNS)
    (refused, taken), _ = await with_edits(operator, work, {"amount": 4000}, {"amount": 25})
    assert ("guardrail small" in refused[1], taken, ran) == (True, APPLIED, [25])


async def test_an_edit_cannot_avoid_the_tools_own_approval(client, operator):
    async def is_large(context, args, call_id):
        return args["amount"] > 100

    @agents.function_tool(needs_approval=is_large)
    def refund(amount: int):
        return "refunded"

    turns = [[("c1", "refund", '{"amount": 40}')]]
    work = scripted.run_agents(client, [controlled(refund, approve=True)], turns)
    task = asyncio.ensure_future(work)
    run = await asyncio.to_thread(operator.find, lambda run: run["waits"])
    await asyncio.to_thread(operator.answer, "approve")
    assert (run["waits"][0]["editable"], scripted.outputs(await task)) == (False, ["refunded"])
