// The page's copy of live state. hub/wire/mirror.py is the reference for how frames apply.

import { MINUTE } from "../lib/format.js";

export const LINGER_MS = 5 * MINUTE;
const MOST_ENDED = 200;
const MOST_RESOLVED = 5;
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

export class Mirror {
  /** @type {Map<string, LiveRun>} */
  runs = new Map();
  /** Runs that left lately, oldest first. @type {Map<string, {run: LiveRun, atMs: number}>} */
  ended = new Map();
  /** @type {Map<string, Alert>} */
  alerts = new Map();
  /** The latest alerts to resolve, newest first. @type {Alert[]} */
  resolved = [];
  /** Rises on any change but streamed text, so that views can keep what they derive. */
  revision = 0;

  /** @param {Snapshot} snapshot */
  replace({ runs, alerts }) {
    this.runs = new Map(runs.map((run) => [run.id, run]));
    this.alerts = new Map(alerts.map((alert) => [alert.id, alert]));
    for (const id of this.ended.keys()) if (this.runs.has(id)) this.ended.delete(id);
    this.revision++;
  }

  /** @param {Delta} delta */
  apply({ atMs, runs, text, alerts, deleted }) {
    for (const patch of runs) this.#patch(patch, atMs);
    for (const [id, n, partial, thinking, tokens] of text) {
      const call = this.runs.get(id)?.llm.find((open) => open.n === n);
      if (!call) continue;
      call.partial = append(call.partial, partial);
      call.thinking = append(call.thinking, thinking);
      call.tokens = tokens;
    }
    for (const alert of alerts) {
      if (alert.state === "firing") this.alerts.set(alert.id, alert);
      else {
        this.alerts.delete(alert.id);
        this.resolved = [alert, ...this.resolved].slice(0, MOST_RESOLVED);
      }
    }
    if (deleted) this.drop(deleted);
    if (runs.length || alerts.length) this.revision++;
  }

  /** Forget deleted runs, and their alerts. @param {string[]} ids */
  drop(ids) {
    for (const id of ids) this.ended.delete(id);
    this.resolved = this.resolved.filter(({ run }) => !run || !ids.includes(run));
    this.revision++;
  }

  /** Add what ended while the page was not watching. @param {RunSummary[]} runs @param {Alert[]} resolved */
  remember(runs, resolved) {
    const alerts = new Map([...resolved, ...this.resolved].map((alert) => [alert.id, alert]));
    this.resolved = [...alerts.values()]
      .sort((a, b) => (b.resolvedAtMs ?? 0) - (a.resolvedAtMs ?? 0))
      .slice(0, MOST_RESOLVED);
    const missed = runs
      .filter(({ id }) => !this.find(id))
      .map((run) => ({
        run: { ...run, ...structuredClone(NOTHING_OPEN) },
        atMs: run.endedAtMs ?? run.startedAtMs,
      }));
    const all = [...this.ended.values(), ...missed].sort((a, b) => a.atMs - b.atMs);
    this.ended.clear();
    for (const { run, atMs } of all) this.#retire(run, atMs);
    this.revision++;
  }

  /** @param {number} nowMs */
  forgetOld(nowMs) {
    for (const [id, { atMs }] of this.ended) if (nowMs - atMs > LINGER_MS) this.ended.delete(id);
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
    copy.resolved = this.resolved;
    return copy;
  }

  /** Take only what people did to alerts, and tell whether there was any. @param {Alert[]} alerts */
  applyMarks(alerts) {
    const before = this.revision;
    for (const { id, acknowledgedAtMs, silenced } of alerts) {
      const own = this.alerts.get(id);
      if (!own || (own.acknowledgedAtMs === acknowledgedAtMs && own.silenced === silenced))
        continue;
      this.alerts.set(id, { ...own, acknowledgedAtMs, silenced });
      this.revision++;
    }
    return this.revision !== before;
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
    this.ended.delete(run.id);
    if (isLive(run)) this.runs.set(run.id, run);
    else {
      this.runs.delete(run.id);
      this.#retire(Object.assign(run, { llm: [], tools: [], turns: [] }), atMs);
    }
  }

  /** @param {LiveRun} run @param {number} atMs */
  #retire(run, atMs) {
    this.ended.set(run.id, { run, atMs });
    if (this.ended.size <= MOST_ENDED) return;
    // A busy fleet's successes must not push its failures out of sight.
    const all = [...this.ended.values()];
    this.ended.delete((all.find((entry) => !hasFailed(entry.run)) ?? all[0]).run.id);
  }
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
