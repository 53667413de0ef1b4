// A coding agent is named after its folder, and two folders may have the same name. Those get as
// much of their paths as tells them apart.

import { redraw } from "../lib/frame.js";
import { shortestEnding } from "../lib/paths.js";
import { hub } from "./hub.js";

/** The folders that the page has heard of, by agent. @type {Map<string, Set<string>>} */
const folders = new Map();

/** @param {{agent?: string, labels?: Record<string, string>}} run */
export function noteFolder({ agent, labels }) {
  if (!agent || !labels?.folder || labels.project !== agent) return null;
  const known = folders.get(agent) ?? new Set();
  if (!known.has(labels.folder)) {
    folders.set(agent, known.add(labels.folder));
    redraw();
  }
  return known;
}

/** @param {RunSummary} run */
export function agentName(run) {
  const namesakes = noteFolder(run);
  if (!namesakes || namesakes.size === 1) return run.agent;
  return shortestEnding(run.labels.folder, [...namesakes]);
}

/** The same for what only names a run. @param {Maybe<string>} id @param {string} otherwise */
export function agentNameOf(id, otherwise) {
  const run = hub.latest.find(id ?? "");
  return run?.agent === otherwise ? agentName(run) : otherwise;
}
