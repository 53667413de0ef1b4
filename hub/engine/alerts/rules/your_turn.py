"""`your_turn`: an agent has finished, and awaits its next prompt. One alert for each session."""

from hub.engine.alerts.rules.base import LastingOptions, Rule
from hub.engine.policy import DAY
from hub.engine.state import Run
from hub.parsing.units import clip
from hub.wire.alerts import Alert

_MAX_LAST_WORDS_CHARS = 300


class YourTurn(Rule[LastingOptions]):
    kind = "your_turn"
    defaults = LastingOptions(severity="info", resolve_after=7 * DAY)

    def on_your_turn_start(self, run: Run, last_words: str | None) -> None:
        self.on_your_turn_end(run.runner, "superseded")
        # The end of an answer is where an agent asks what to do next.
        words = (last_words or "").strip() or None
        if words and len(words) > _MAX_LAST_WORDS_CHARS:
            words = "…" + words[1 - _MAX_LAST_WORDS_CHARS :]
        message = f"{clip(run.agent, 100)} awaits your next prompt" + (
            f": {words}" if words else "."
        )
        lasts = self.options(run).resolve_after
        self.fire_lasting(run, message, {"lastWords": words}, group=run.runner, resolve_after=lasts)

    def on_your_turn_end(self, runner: str, reason: str | None) -> None:
        self.alerts.resolve_group(self.kind, runner, clip(reason or "prompted", 100))

    def on_acknowledge(self, alert: Alert) -> None:
        if alert.kind == self.kind:
            self.alerts.resolve(alert.id, "dismissed")
