"""`answer_stuck`: a worker claimed a durable wait's answer, and was lost before it settled it."""

from hub.engine.alerts.rules.base import Rule, RuleOptions
from hub.engine.state import Run
from hub.parsing.units import clip


class AnswerStuck(Rule[RuleOptions]):
    kind = "answer_stuck"
    defaults = RuleOptions(severity="warning")
    replayable = False

    def on_answers_change(self, run: Run) -> None:
        for wait in run.waits.values():
            command = self.commands.durable.get(wait.answered_by or "")
            if command is not None and command.stuck:
                message = (
                    f"The worker that claimed an answer for {clip(run.agent, 100)} is gone. "
                    "It may have acted on it. If it has not, offer the answer again."
                )
                evidence = {"commandId": command.id, "claimedBy": command.claimed_by}
                self.fire(run, message, evidence, about=wait, call=run.tools.get(wait.scope))
            elif wait.durable:
                is_offered = command is not None and command.claimed_by is None
                self.resolve(run, "offered again" if is_offered else "recovered", wait)

    def check_again(self, run: Run) -> None:
        self.on_answers_change(run)
