"""`answer_ready`: a durable wait has its answer, and no worker has claimed it yet."""

from hub.engine.alerts.rules.base import Rule, RuleOptions
from hub.engine.state import Run
from hub.parsing.units import clip


class AnswerReady(Rule[RuleOptions]):
    kind = "answer_ready"
    defaults = RuleOptions(severity="info")
    replayable = False

    def on_answers_change(self, run: Run) -> None:
        for wait in run.waits.values():
            command = self.commands.durable.get(wait.answered_by or "")
            if command is not None and self.commands.is_ready(command):
                message = f"An answer for {clip(run.agent, 100)} is ready for a worker."
                evidence = {"commandId": command.id, "waitId": wait.id}
                self.fire(run, message, evidence, about=wait, call=run.tools.get(wait.scope))
            elif wait.durable:
                is_claimed = command is not None and command.claimed_by is not None
                self.resolve(run, "claimed" if is_claimed else "withdrawn", wait)

    def check_again(self, run: Run) -> None:
        self.on_answers_change(run)
