// The one store: live state, the link's health, the hub's clock, and the pause.

import { api } from "../lib/api.js";
import { redraw } from "../lib/frame.js";
import { isSecured, withQuery } from "../lib/page.js";
import { LINGER_MS, Mirror } from "./mirror.js";
import { followLive } from "./socket.js";

const CLOCK_JUMP_MS = 1500;
// More than are kept, since the hub lists by start, and the last to end may have started long ago.
const MOST_RECALLED = 1000;

class Hub {
  /** Always current, even while the view is paused. */
  latest = new Mirror();
  /** @type {"connecting" | "live" | "lost"} */
  link = "connecting";
  /** The hub's time in its last frame: 0 before the first. */
  heardAtMs = 0;
  /** @type {Maybe<string>} */
  problem = null;
  demo = false;
  /** @type {Maybe<{state: Mirror, atMs: number}>} */
  #frozen = null;
  #clockOffset = Date.now() - performance.now();

  /** Live state as the views should show it. */
  get shown() {
    return this.#frozen?.state ?? this.latest;
  }

  get paused() {
    return this.#frozen !== null;
  }

  /** The hub's time. It stands still while paused or cut off, as nothing is known to go on. */
  now() {
    if (this.#frozen) return this.#frozen.atMs;
    if (this.link === "lost" && this.heardAtMs) return this.heardAtMs;
    return performance.now() + this.#clockOffset;
  }

  togglePause() {
    this.#frozen = this.#frozen ? null : { state: this.latest.copy(), atMs: this.now() };
    redraw();
  }

  /** @param {(frame: Frame) => void} onFrame called once each frame has been applied */
  start(onFrame) {
    followLive(
      (frame) => {
        this.#apply(frame);
        onFrame(frame);
      },
      () => {
        this.link = "lost";
        // A refused handshake tells a page nothing. A request shows whether the session is gone.
        if (isSecured) api("api/silences").catch(() => {});
        redraw();
      },
    );
  }

  /** @param {Frame} frame */
  #apply(frame) {
    if (frame.type === "snapshot") {
      this.latest.replace(frame);
      this.link = "live";
      this.demo = frame.demo;
      this.problem = frame.problem;
      this.#recallEnded(frame.atMs - LINGER_MS);
    } else if (frame.type === "delta") {
      this.latest.apply(frame);
      // A paused view must still answer its own buttons.
      if (this.#frozen?.state.applyMarks(frame.alerts)) redraw();
    } else if (frame.type === "heartbeat") {
      this.problem = frame.problem;
      this.latest.forgetOld(frame.atMs);
    } else return;
    this.#setClock(frame.atMs);
  }

  /** The frame that travelled fastest tells the time best. @param {number} atMs */
  #setClock(atMs) {
    const offset = atMs - performance.now();
    const jumped = !this.heardAtMs || this.#clockOffset - offset > CLOCK_JUMP_MS;
    if (jumped || offset > this.#clockOffset) this.#clockOffset = offset;
    this.heardAtMs = atMs;
  }

  /** @param {number} since */
  async #recallEnded(since) {
    /** @param {Record<string, string | number>} filters */
    const list = (filters) => api(withQuery("api/runs", { ...filters, limit: MOST_RECALLED }));
    const held = [...this.latest.ended.values()].filter(({ run }) => (run.endedAtMs ?? 0) >= since);
    const answers = await Promise.all([
      list({ status: "completed,cancelled,interrupted", endedSince: since }),
      list({ status: "failed", endedSince: since }),
      // A lost run has no end.
      list({ status: "lost", since }),
      api("api/alerts?state=resolved&limit=20"),
    ]).catch(() => null);
    if (!answers) return;
    const [ended, failed, lost, { alerts }] = answers;
    const runs = [...ended.runs, ...failed.runs, ...lost.runs];
    if (!ended.next && !failed.next) {
      // What a whole answer lacks was deleted while the page was cut off.
      const stored = new Set(runs.map(({ id }) => id));
      this.latest.drop(held.map(({ run }) => run.id).filter((id) => !stored.has(id)));
    }
    this.latest.remember(runs, alerts);
    this.latest.forgetOld(this.heardAtMs);
    redraw();
  }
}

export const hub = new Hub();
