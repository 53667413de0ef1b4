// A run's texts in full. Its summary holds only their starts, and live state only their tails.

const COMPARED_CHARS = 1000;

/** Live text is the fresher, until it has lost its start. @param {string} stored @param {string} [live] */
export const wholeText = (stored, live) =>
  live !== undefined &&
  live.length >= stored.length &&
  live.startsWith(stored.slice(0, COMPARED_CHARS))
    ? live
    : stored;

/** @param {RunDetail} run */
export function latestAnswer({ turns, calls, output }) {
  const said = [
    ...calls.map((call) => ({
      end: call.endOffsetMs,
      text: call.kind === "llm" && call.outcome !== "interrupted" && call.content,
    })),
    ...turns.map((turn) => ({ end: turn.endOffsetMs, text: turn.finalContent })),
  ].filter(({ end, text }) => end !== null && text);
  return said.sort((a, b) => (a.end ?? 0) - (b.end ?? 0)).at(-1)?.text || output;
}

/**
 * Each turn that has an answer to show, by the last step that began in it. One whose last step
 * said the same has none. hub/outputs/trajectory.py places answers by the same rule.
 * @param {import("./timeline.js").Item[]} items
 */
export function answersByStep(items) {
  const steps = items.flatMap((item) => item.span ?? []);
  /** @type {Map<AnySpan, TurnSpan[]>} */
  const answers = new Map();
  for (const [index, turn] of steps.entries()) {
    if (turn.kind !== "turn" || !turn.finalContent) continue;
    const end = turn.endOffsetMs ?? 0;
    /** The next turn may begin in the instant that this one ends. @param {AnySpan | undefined} step */
    const isInside = (step) =>
      step && (step.offsetMs < end || (step.offsetMs === end && step.kind !== "turn"));
    let at = index;
    while (isInside(steps[at + 1])) at++;
    const last = steps[at];
    if (last.kind !== "llm" || last.content !== turn.finalContent)
      answers.set(last, [...(answers.get(last) ?? []), turn]);
  }
  return answers;
}
