// What came of a wait, in the same words wherever it is told.

import { words } from "../../lib/format.js";

export const PROCESS_GONE = "Its process is gone, so no answer can reach it.";

/** @type {Record<string, string | undefined>} */
const UNANSWERED = {
  "timed out": "Timed out with no answer",
  withdrawn: "Withdrawn by the agent",
  "answered elsewhere": "Answered where the agent runs",
  interrupted: "Interrupted with no answer",
  ended: "The agent stopped waiting",
};

/**
 * Such as "Denied by alice".
 * @param {{resolution: Maybe<string>, resolvedBy: Maybe<string>}} of a wait, or its alert
 */
export function resolutionOf({ resolution, resolvedBy }) {
  const how = UNANSWERED[resolution ?? "ended"] ?? words(resolution ?? "");
  return resolvedBy ? `${how} by ${resolvedBy}` : how;
}
