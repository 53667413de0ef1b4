"""Google's Agent Development Kit: give the app `plugins=[Livehub()]`.

A plugin's callbacks run before an agent's own, which may still change or answer a call, and none
hears that a run's task was cancelled. So the plugin wraps the runner, the models and the tools,
and sees each call as it is really made. What runs without the plugin is passed through.
"""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.events import Event
from google.adk.models import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.tools import AgentTool, BaseTool, ToolContext

from hub.client import Client
from hub.client.integration import limit_enforcement, read_inside
from hub.integrations import _control as control
from hub.integrations._wrapping import wrap_method
from hub.integrations.google_adk import _models as models
from hub.integrations.google_adk import _tools as tools
from hub.integrations.google_adk._report import Report, current_report

__all__ = ["Livehub"]


class Livehub(BasePlugin):
    """Reports an app's runs. `agent` names them; the default is the root agent's own name.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and of the arguments that the
    tool will get.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        agent: str | None = None,
        approve: control.Approve = (),
        approval_timeout: float | None = control.APPROVAL_TIMEOUT,
    ) -> None:
        super().__init__(name="livehub")
        self.client, self.agent = client, agent
        self.guard = control.Guard(approve, approval_timeout)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        if (report := current_report()) is None:
            limit_enforcement(self.client, ())
        elif self.guard.names and _has_every_tool(report, llm_request):
            self.guard.check_names(llm_request.tools_dict, (), is_complete=False)
        # ADK loads a model's class only once an agent needs it.
        models.wrap_models()

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        if (report := current_report()) is not None:
            tools.expect(report, tool, tool_args, tool_context)
            return None
        # This is a live session, which is not reported.
        limit_enforcement(self.client, ())
        if self.guard.covers(tool.name):
            return {"error": control.denial(control.UNREPORTED)}
        return None


def _has_every_tool(report: Report, request: LlmRequest) -> bool:
    """Whether no other agent shares the plugin, whose tools `approve` might name."""
    is_alone = isinstance(report.root, LlmAgent) and not report.root.sub_agents
    delegates = any(isinstance(tool, AgentTool) for tool in request.tools_dict.values())
    return is_alone and not delegates and not report.is_nested


def _wrap_runner(run_async: Callable[..., Any]) -> Callable[..., Any]:
    async def reported(runner: Runner, **options: Any) -> AsyncGenerator[Event, None]:
        events, report = run_async(runner, **options), None
        plugin = runner.plugin_manager.get_plugin("livehub")
        if isinstance(plugin, Livehub):
            report = Report(plugin.client, plugin.agent, plugin.guard, runner.agent, options)
            events = read_inside(report.run, events)
        elif (caller := current_report()) is not None:
            # An `AgentTool` has left the plugins out, so nothing will see its agent's tools.
            limit_enforcement(caller.run, except_tools=["*"])
        try:
            async with aclosing(events):
                async for event in events:
                    if report is not None:
                        report.on_event(event)
                    yield event
        except BaseException as error:
            if report is not None:
                report.end(error)
            raise
        if report is not None:
            report.end(None)

    return reported


wrap_method(Runner, "run_async", _wrap_runner)
