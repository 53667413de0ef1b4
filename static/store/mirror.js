// The page's copy of live state. hub/cli/display/mirror.py is the reference for how frames apply.

// As in hub/history/query/runs/recent.py, whose answer replaces what is here every few seconds.
const LINGER_MS = 300_000;
const MAX_ENDED = 200;
const MAX_FAILED = 1000;
const PARTIAL_CHARS = 64 * 1024;
const NOTHING_OPEN = {
  llm: [],
  tools: [],
  turns: [],
  waits: [],
  pendingCommands: [],
  llmInFlight: false,
  partial: "",
  toolExecuting: false,
  toolNames: [],
  inTurn: false,
  turnIndex: -1,
};

/** @param {RunSummary} run */
export const isLive = ({ status }) => ["running", "waiting", "idle"].includes(status);

/** @param {RunSummary} run */
export const hasFailed = ({ status }) => status === "failed" || status === "lost";

/** When a run that is not live left live state. @param {RunSummary} run */
export const leftAt = (run) => run.endedAtMs ?? run.lostAtMs ?? run.startedAtMs;

export class Mirror {
  /** @type {Map<string, LiveRun>} */
  runs = new Map();
  /** Runs that left lately. `heardAt` is the revision that told of it. @type {Map<string, {run: LiveRun, heardAt: number}>} */
  ended = new Map();
  /** How many more left lately than `ended` holds. */
  omitted = { failed: 0, others: 0 };
  /** @type {Map<string, Alert>} */
  alerts = new Map();
  /** @type {Map<string, Incident>} */
  incidents = new Map();
  /** Rises on any change but streamed text, so that views can keep what they derive. */
  revision = 0;

  /** @param {Snapshot} snapshot */
  replace({ runs, alerts, incidents }) {
    this.runs = new Map(runs.map((run) => [run.id, run]));
    this.alerts = new Map(alerts.map((alert) => [alert.id, alert]));
    this.incidents = new Map(incidents.map((incident) => [incident.id, incident]));
    for (const id of this.ended.keys()) if (this.runs.has(id)) this.ended.delete(id);
    this.revision++;
  }

  /** @param {Delta} delta */
  apply({ atMs, runs, text, alerts, incidents = [], deleted }) {
    for (const patch of runs) this.#patch(patch, atMs);
    for (const [id, n, partial, thinking, tokens] of text) {
      const call = this.runs.get(id)?.llm.find((open) => open.n === n);
      if (!call) continue;
      call.partial = append(call.partial, partial);
      call.thinking = append(call.thinking, thinking);
      call.tokens = tokens;
    }
    keepFiring(this.alerts, alerts);
    keepFiring(this.incidents, incidents);
    if (deleted) this.drop(deleted);
    if (runs.length && this.ended.size > MAX_ENDED + MAX_FAILED) this.#trim();
    if (runs.length || alerts.length || incidents.length) this.revision++;
  }

  /** Forget deleted runs. @param {string[]} ids */
  drop(ids) {
    for (const id of ids) this.ended.delete(id);
    this.revision++;
  }

  /**
   * Take the hub's word for what has ended, except for what the page has heard since it asked.
   * @param {RecentRuns} recent @param {number} askedAt a revision
   */
  remember({ runs, failed, total }, askedAt) {
    const newer = [...this.ended].filter(([, { heardAt }]) => heardAt >= askedAt);
    const stored = runs.filter(({ id }) => !this.runs.has(id));
    this.ended = new Map([
      ...stored.map(
        (run) => /** @type {const} */ ([run.id, { run: { ...run, ...NOTHING_OPEN }, heardAt: -1 }]),
      ),
      ...newer,
    ]);
    const moreFailed = failed - runs.filter(hasFailed).length;
    this.omitted = { failed: moreFailed, others: total - runs.length - moreFailed };
    this.revision++;
  }

  /** @param {string} id */
  find(id) {
    return this.runs.get(id) ?? this.ended.get(id)?.run;
  }

  /** A copy that later frames leave alone. */
  copy() {
    const copy = new Mirror();
    for (const [id, run] of this.runs) {
      copy.runs.set(id, { ...run, llm: run.llm.map((call) => ({ ...call })) });
    }
    copy.ended = new Map(this.ended);
    copy.alerts = new Map(this.alerts);
    copy.incidents = new Map(this.incidents);
    copy.omitted = { ...this.omitted };
    return copy;
  }

  /** Take only what people did to alerts and incidents, and tell whether there was any. @param {Delta} delta */
  applyMarks({ alerts, incidents = [] }) {
    const marked = [mark(this.alerts, alerts), mark(this.incidents, incidents)].includes(true);
    if (marked) this.revision++;
    return marked;
  }

  /** @param {RunPatch} patch @param {number} atMs */
  #patch({ llm, tools, turns, closed, ...fields }, atMs) {
    const run = /** @type {LiveRun} */ (this.runs.get(fields.id) ?? {});
    const gone = new Set(closed);
    Object.assign(run, fields, {
      llm: merge(run.llm, llm, gone),
      tools: merge(run.tools, tools, gone),
      turns: merge(run.turns, turns, gone),
    });
    const wasEnded = this.ended.delete(run.id);
    if (isLive(run)) this.runs.set(run.id, run);
    else {
      this.runs.delete(run.id);
      Object.assign(run, NOTHING_OPEN);
      // A late event also brings a patch, for a run that may have ended long ago.
      if (wasEnded || atMs - leftAt(run) < LINGER_MS)
        this.ended.set(run.id, { run, heardAt: this.revision });
    }
  }

  /** Failures have a limit of their own, so that a busy fleet's successes do not push them out. */
  #trim() {
    const kept = { failed: MAX_FAILED, others: MAX_ENDED };
    for (const { run } of [...this.ended.values()].sort((a, b) => leftAt(b.run) - leftAt(a.run))) {
      const kind = hasFailed(run) ? "failed" : "others";
      if (--kept[kind] >= 0) continue;
      this.ended.delete(run.id);
      this.omitted[kind]++;
    }
  }
}

/** @template {Alert | Incident} T @param {Map<string, T>} firing @param {T[]} changed */
function keepFiring(firing, changed) {
  for (const one of changed) {
    if (one.state === "firing") firing.set(one.id, one);
    else firing.delete(one.id);
  }
}

/** @template {Alert | Incident} T @param {Map<string, T>} firing @param {T[]} changed */
function mark(firing, changed) {
  let marked = false;
  for (const { id, acknowledgedAtMs, acknowledgedBy, silenced } of changed) {
    const own = firing.get(id);
    if (!own || (own.acknowledgedAtMs === acknowledgedAtMs && own.silenced === silenced)) continue;
    firing.set(id, { ...own, acknowledgedAtMs, acknowledgedBy, silenced });
    marked = true;
  }
  return marked;
}

/** @template {OpenBoundary} T @param {T[] | undefined} open @param {T[] | undefined} changed @param {Set<number>} closed */
function merge(open = [], changed = [], closed) {
  if (!changed.length && !closed.size) return open;
  const byNumber = new Map(open.map((item) => [item.n, item]));
  for (const item of changed) byNumber.set(item.n, { ...byNumber.get(item.n), ...item });
  return [...byNumber.values()].filter(({ n }) => !closed.has(n)).sort((a, b) => a.n - b.n);
}

/** Cuts seldom, since each cut copies the text. @param {string} text @param {string} more */
function append(text, more) {
  const whole = text + more;
  return whole.length > PARTIAL_CHARS * 1.25 ? whole.slice(-PARTIAL_CHARS) : whole;
}
