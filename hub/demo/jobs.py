"""Turns a role into the cues of one run."""

import random
from dataclasses import replace
from operator import attrgetter

from hub.demo.roles import Role
from hub.demo.script import Cue, Script, Tool

OLD_VERSION, NEW_VERSION = "1.4.2", "1.5.0"


def write_job(
    role: Role, session: str, rng: random.Random, *, twist: bool, version: str = NEW_VERSION
) -> list[Cue]:
    """One run from start to end, with any that it starts, in order of time."""
    labels = {"project": "demo", "version": version}
    script = Script(rng, role.model, {"agent": role.agent, "sessionId": session, "labels": labels})
    script.tools = [{"name": n} for n in sorted({t.name for step in role.steps for t in step})]
    subject = rng.choice(role.subjects)
    script.begin(role.prompt.replace("$", subject))
    script.say(role.opening)
    if twist and role.twist:
        role.twist(script, subject)
    if not script.ended:
        _work(script, role, subject)
    return sorted(script.cues, key=attrgetter("offset_ms"))


def _work(script: Script, role: Role, subject: str) -> None:
    rng = script.rng
    option, reason = role.rejects
    script.say(role.plan, thinking=f"One option: {option.lower()}. {reason}, though.")
    decision_id, confidence = script.new_id("decision"), round(rng.triangular(0.3, 1, 0.9), 2)
    script.emit(
        "decision",
        decisionId=decision_id,
        task=role.prompt.replace("$", subject),
        decisionType=role.decision_type,
        reasoning=role.plan,
        selectedTools=[tool["name"] for tool in script.tools],
        expectedOutcome=role.expects,
        alternatives=[{"option": option, "reason": reason}],
        confidence=confidence,
    )
    for step in role.steps:
        script.use(*(_about(tool, subject) for tool in step), decisionId=decision_id)
    # Some decisions stay pending, and confident ones succeed more often.
    if rng.random() < 0.88:
        worked = rng.random() < confidence + 0.05
        outcome, result = ("success", role.expects) if worked else rng.choice(_SETBACKS)
        script.emit(
            "decision_outcome", decisionId=decision_id, outcome=outcome, actualResult=result
        )
    script.answer(role.answer.replace("$", subject))
    script.end()


_SETBACKS = (
    ("partial_success", "It held for most of the cases, but not all"),
    ("partial_success", "It worked at the second attempt"),
    ("failure", "The results did not bear it out"),
    ("abandoned", "It was taking too long"),
)


def _about(tool: Tool, subject: str) -> Tool:
    args = {k: v.replace("$", subject) if isinstance(v, str) else v for k, v in tool.args.items()}
    return replace(tool, args=args)
