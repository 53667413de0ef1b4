"""`answer_stuck`: nobody knows whether a worker has acted on a durable wait's answer."""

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
                answer = f"answer for {clip(run.agent, 100)}"
                if command.reason is not None:
                    doubt = f"A worker took an {answer}, and failed. It may have begun the work."
                elif command.claimed_by is None:
                    doubt = f"An {answer} is from a restored backup. A worker may have acted on it."
                else:
                    doubt = f"A worker took an {answer}, and went silent. It may have acted on it."
                message = f"{doubt} If not, offer the answer again."
                evidence = {"commandId": command.id, "claimedBy": command.claimed_by}
                self.fire(run, message, evidence, about=wait, call=run.tools.get(wait.scope))
            elif wait.durable:
                is_offered = command is not None and command.claimed_by is None
                self.resolve(run, "offered again" if is_offered else "recovered", wait)

    def check_again(self, run: Run) -> None:
        self.on_answers_change(run)
