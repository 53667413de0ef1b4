"""One small application in each framework, with durable approvals and a saved checkpoint."""

import uuid

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai.capabilities import AbstractCapability

from hub.client import Operator
from hub.client.integration import current_claim
from hub.integrations import langchain, openai_agents
from hub.integrations.pydantic_ai import Livehub, deferred_results
from tests.client.support import PATIENT
from tests.integrations import replaying


class App:
    """`refund` needs approval, and `look_up` does not. `ran` has the calls that took effect."""

    def __init__(self, client, hub):
        self.client, self.hub, self.operator = client, hub, Operator(hub.url)
        self.session, self.ran = uuid.uuid4().hex, []

        def refund(order: str, amount: int, api_key: str = "") -> str:
            """Pay it back."""
            self.ran.append((order, amount, api_key))
            return "refunded"

        def look_up(order: str) -> str:
            """Find it."""
            self.ran.append(order)
            return "found"

        self.refund, self.look_up = refund, look_up

    def runs(self):
        assert self.client.flush(PATIENT)
        listed = self.hub.get("/api/runs", sessionId=self.session)["runs"]
        return [self.hub.get(f"/api/runs/{run['id']}") for run in reversed(listed)]

    def waiting(self):
        assert self.client.flush(PATIENT)
        live = self.operator.live(source=self.client.source)
        (run,) = (run for run in live if run.status == "waiting")
        return run

    async def work(self, command):
        """Do as a worker does that is told of this answer."""
        with await self.client.claim_async(command.id) as claim:
            await self.go_on(claim)


class LangGraph(App):
    mode = "batched"

    def __init__(self, *args):
        super().__init__(*args)
        handler = langchain.LivehubHandler(self.client, durable=True)
        self.config = {"callbacks": [handler], "configurable": {"thread_id": self.session}}
        review = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=self.mode)
        self.options = {"middleware": [review], "checkpointer": InMemorySaver()}
        self.deploy(self.refund)

    def deploy(self, refund):
        self.use([refund, self.look_up], **self.options)

    def before_tools(self, hook):
        @wrap_tool_call
        async def before(request, handler):
            hook()
            return await handler(request)

        self.options["middleware"].append(before)
        self.deploy(self.refund)

    def use(self, functions, **options):
        tools = [tool(each, description="-") for each in functions]
        options = {"name": "billing", "checkpointer": InMemorySaver(), **options}
        self.graph = create_agent(replaying.LangChainModel(), tools, **options)

    async def ask(self, *turns):
        await self.graph.ainvoke({"messages": replaying.prompt(*turns)}, self.config)

    async def go_on(self, claim):
        await langchain.resume_async(self.graph, claim, {"callbacks": self.config["callbacks"]})

    async def deny_by_itself(self):
        no = {"type": "reject"}
        answer = {"decisions": [no]} if self.mode == "batched" else no
        await self.graph.ainvoke(Command(resume=answer), self.config)


class LangGraphPerCall(LangGraph):
    mode = "per_call"


class AgentsSdk(App):
    def __init__(self, *args):
        super().__init__(*args)
        openai_agents.install(self.client, durable=True)
        self.deploy(self.refund)

    def deploy(self, refund):
        refund = agents.function_tool(refund, needs_approval=True, strict_mode=False)
        tools = [refund, agents.function_tool(self.look_up)]
        self.agent = agents.Agent("billing", model=replaying.AgentsModel(), tools=tools)

    def before_tools(self, hook):
        def is_enabled(context, agent):
            # The SDK also asks as it loads a state, before the run goes on.
            if current_claim().resumed:
                hook()
            return True

        self.agent.tools[1].is_enabled = is_enabled

    async def run(self, input):
        config = agents.RunConfig(group_id=self.session)
        result = await agents.Runner.run(self.agent, input, run_config=config)
        self.saved = result.to_state().to_string()

    async def load(self):
        return await agents.RunState.from_string(self.agent, self.saved)

    async def ask(self, *turns):
        await self.run(replaying.prompt(*turns))

    async def go_on(self, claim):
        state = await self.load()
        openai_agents.apply_answers(state, claim)
        await self.run(state)

    async def deny_by_itself(self):
        state = await self.load()
        state.reject(state.get_interruptions()[0])
        await self.run(state)


class PydanticAi(App):
    def __init__(self, *args):
        super().__init__(*args)
        self.deploy(self.refund)

    def deploy(self, refund):
        self.use([pydantic_ai.Tool(refund, requires_approval=True), self.look_up])

    def before_tools(self, hook):
        class Before(AbstractCapability):
            async def before_run(self, context):
                hook()

        self.use([pydantic_ai.Tool(self.refund, requires_approval=True)], Before())

    def use(self, tools, *capabilities):
        self.agent = pydantic_ai.Agent(
            replaying.pydantic_model(),
            name="billing",
            tools=tools,
            output_type=[str, pydantic_ai.DeferredToolRequests],
            capabilities=[*capabilities, Livehub(self.client, durable=True)],
        )

    async def run(self, prompt=None, **options):
        result = await self.agent.run(prompt, conversation_id=self.session, **options)
        self.saved = result.all_messages_json()

    def load(self):
        return pydantic_ai.ModelMessagesTypeAdapter.validate_json(self.saved)

    async def ask(self, *turns):
        await self.run(replaying.prompt(*turns))

    async def go_on(self, claim):
        results = deferred_results(self.load(), claim)
        await self.run(message_history=self.load(), deferred_tool_results=results)

    async def deny_by_itself(self):
        results = pydantic_ai.DeferredToolResults(approvals={"call-0": False})
        await self.run(message_history=self.load(), deferred_tool_results=results)
