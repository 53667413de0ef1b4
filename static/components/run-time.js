import { duration, elapsed, NOTHING } from "../lib/format.js";
import { isLive } from "../store/mirror.js";

/** @param {RunSummary} run @param {number} now */
export function runTime(run, now) {
  if (isLive(run)) return elapsed(now - run.startedAtMs);
  return run.endedAtMs == null
    ? NOTHING
    : duration(run.durationMs ?? run.endedAtMs - run.startedAtMs);
}
