// The one store: live state, the link's health, the hub's clock, and the pause.

import { api } from "../lib/api.js";
import { clamp } from "../lib/format.js";
import { redraw } from "../lib/frame.js";
import { Mirror } from "./mirror.js";
import { followLive } from "./socket.js";

const CLOCK_JUMP_MS = 1500;
const RECALL_EVERY_MS = 2000;
// A busy hub takes longer to answer, and is asked that much less often.
const RECALL_REST_FACTOR = 10;
const LONGEST_RECALL_REST_MS = 10_000;

class Hub {
  /** Always current, even while the view is paused. */
  latest = new Mirror();
  /** @type {"connecting" | "live" | "lost"} */
  link = "connecting";
  /** The hub's time in its last frame: 0 before the first. */
  heardAtMs = 0;
  /** @type {Maybe<string>} */
  problem = null;
  /** @type {Maybe<string>} */
  warning = null;
  demo = false;
  /** @type {Maybe<{state: Mirror, atMs: number}>} */
  #frozen = null;
  #recallDueAt = 0;
  #recalling = false;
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

  /** A paused view must still show what came of its own buttons. @param {Alert} alert */
  showWhilePaused(alert) {
    this.#frozen?.state.apply({ type: "delta", atMs: 0, runs: [], text: [], alerts: [alert] });
  }

  togglePause() {
    this.#frozen = this.#frozen ? null : { state: this.latest.copy(), atMs: this.now() };
    redraw();
  }

  /**
   * @param {(frame: Frame) => void} onFrame called once each frame has been applied
   * @param {() => void} onLost called each time that the socket closes or fails to open
   */
  start(onFrame, onLost) {
    followLive(
      (frame) => {
        this.#apply(frame);
        onFrame(frame);
      },
      () => {
        this.link = "lost";
        onLost();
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
      this.warning = frame.warning;
      this.#recallDueAt = 0;
      this.recallEnded();
    } else if (frame.type === "delta") {
      this.latest.apply(frame);
      // A paused view must still answer its own buttons.
      if (this.#frozen?.state.applyMarks(frame)) redraw();
    } else if (frame.type === "heartbeat") {
      this.problem = frame.problem;
      // What views derive also depends on the time.
      this.latest.revision++;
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

  /** Ask the hub what has ended lately, unless it has just been asked. */
  async recallEnded() {
    if (this.#recalling || performance.now() < this.#recallDueAt) return;
    if (this.link !== "live") return;
    this.#recalling = true;
    const began = performance.now();
    const askedAt = this.latest.revision;
    const recent = await api("api/live/recent").catch(() => null);
    this.#recalling = false;
    const rest = (performance.now() - began) * RECALL_REST_FACTOR;
    this.#recallDueAt = began + clamp(rest, RECALL_EVERY_MS, LONGEST_RECALL_REST_MS);
    if (recent) this.latest.remember(recent, askedAt);
    redraw();
  }
}

export const hub = new Hub();
