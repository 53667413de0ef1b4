// One run's stored record, kept up with the run while it is live.

import { api } from "../lib/api.js";
import { hub } from "./hub.js";
import { isLive } from "./mirror.js";
import { Remote } from "./remote.js";

const BEHIND_MS = 200;
const LIVE_MS = 1500;
const ENDED_MS = 10_000;

/** @extends {Remote<RunDetail>} */
export class RunRecord extends Remote {
  #id;
  /** @type {AnySpan[]} */
  #open = [];
  #last = 0;
  /** The first span that has closed, or changed after closing, since the last request. */
  #changed = Infinity;

  /** @param {string} id as it stands in the address */
  constructor(id) {
    super(ENDED_MS);
    this.#id = id;
  }

  current() {
    return this.read(`api/runs/${this.#id}`);
  }

  /** Costs and ends may come late, and only the live feed tells for which span. @param {Frame} frame */
  hear(frame) {
    // A snapshot stands for deltas that were missed.
    if (frame.type === "snapshot" && this.data) this.#changed = 1;
    const patch = frame.type === "delta" && frame.runs.find(({ id }) => id === this.#id);
    if (!patch) return;
    // The patches of a run that is not live name no spans.
    const changed = hub.latest.runs.has(patch.id) ? (patch.closed ?? []) : [1];
    this.#changed = changed.reduce((first, n) => Math.min(first, n), this.#changed);
  }

  /** @param {number} ageMs */
  isDue(ageMs) {
    if (!this.data) return ageMs > LIVE_MS;
    const live = hub.latest.runs.get(this.data.id);
    const changed = this.#changed < Infinity;
    if (!live) return ageMs > (isLive(this.data) ? BEHIND_MS : changed ? LIVE_MS : ENDED_MS);
    const behind =
      changed ||
      live.status !== this.data.status ||
      live.llmCalls + live.toolCalls !== this.data.llmCalls + this.data.toolCalls ||
      live.turns.some(({ n }) => n > this.#last) ||
      this.#closed().length > 0;
    return ageMs > (behind ? BEHIND_MS : LIVE_MS);
  }

  /** Ask only for the spans from the first that can have changed. @param {string} path @returns {Promise<RunDetail>} */
  async fetch(path) {
    const known = this.data;
    const after = Math.min(this.#last, this.#changed - 1, ...this.#closed().map(({ n }) => n - 1));
    this.#changed = Infinity;
    /** @type {RunDetail} */
    const run = await api(after ? `${path}?after=${after}` : path).catch((error) => {
      this.#changed = Math.min(this.#changed, after + 1);
      throw error;
    });
    // It ended while the request was under way, which also closed the spans that were left out.
    if (!isLive(run) && this.#open.some(({ n }) => n <= after)) {
      this.#open = [];
      this.#last = 0;
      return this.fetch(path);
    }
    if (known) {
      /** @template {AnySpan} T @param {T[]} old @param {T[]} fresh */
      const joined = (old, fresh) => [...old.filter(({ n }) => n <= after), ...fresh];
      run.calls = joined(known.calls, run.calls);
      run.turns = joined(known.turns, run.turns);
      run.waits = joined(known.waits, run.waits);
    }
    const spans = [...run.calls, ...run.turns, ...run.waits];
    this.#open = spans.filter((span) => span.outcome === null);
    this.#last = spans.reduce((last, { n }) => Math.max(last, n), 0);
    return run;
  }

  /** Spans that the record holds as open, but live state no longer does. */
  #closed() {
    const live = this.data && hub.latest.runs.get(this.data.id);
    if (!live) return this.#open;
    const open = new Set([...live.llm, ...live.tools, ...live.turns].map(({ n }) => n));
    /** @param {WaitSpan} wait */
    const goesOn = ({ toolCallId }) =>
      live.status === "waiting" &&
      !live.tools.some((tool) => tool.toolCallId === toolCallId && tool.state !== "waiting");
    return this.#open.filter((span) => !(span.kind === "wait" ? goesOn(span) : open.has(span.n)));
  }
}
