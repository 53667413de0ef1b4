import { duration, elapsed, NOTHING } from "../../lib/format.js";
import { isLive } from "../../store/mirror.js";

/** From a run's start to its end or to now, waits included. @param {RunSummary} run @param {number} now */
export function runTime(run, now) {
  if (isLive(run)) return elapsed(now - run.startedAtMs);
  if (run.endedAtMs == null) return NOTHING;
  // Only the producer's clock knows how long a run took that arrived all at once.
  return duration(Math.max((run.durationMs ?? 0) + run.waitedMs, run.endedAtMs - run.startedAtMs));
}
