// What a rule would have done last week. Only the latest rule that was asked about is worked on.

import { ApiError, apiLines } from "../lib/api.js";
import { DAY } from "../lib/format.js";
import { redraw } from "../lib/frame.js";

const WEEK = 7 * DAY;
// Typing changes the rule with every key.
const TYPING_MS = 400;

export class RuleReplay {
  /** From 0 to 1 while it is under way. @type {Maybe<number>} */
  progress = null;
  /** @type {Maybe<ReplayResult>} */
  result = null;
  problem = "";
  #asked = "";
  #stopper = new AbortController();
  #timer = 0;

  /** Starts again if this is another rule than the last. @param {object} rule @param {string} [replaces] */
  follow(rule, replaces) {
    const asked = JSON.stringify({ rule, replaces, lastMs: WEEK });
    if (asked === this.#asked) return;
    const delay = this.#asked ? TYPING_MS : 0;
    this.#asked = asked;
    this.start(delay);
  }

  forget() {
    if (this.#asked) this.stop();
    this.#asked = "";
  }

  start(delayMs = 0) {
    this.stop();
    this.#stopper = new AbortController();
    this.progress = 0;
    this.#timer = window.setTimeout(() => this.#run(this.#stopper.signal), delayMs);
  }

  /** The hub stops too, when its caller hangs up. */
  stop() {
    clearTimeout(this.#timer);
    this.#stopper.abort();
    this.progress = this.result = null;
    this.problem = "";
    redraw();
  }

  /** @param {AbortSignal} signal */
  async #run(signal) {
    let problem = "The hub stopped before it had tried the rule.";
    try {
      const lines = apiLines("api/rules/try?progress=true", JSON.parse(this.#asked), signal);
      for await (const line of lines) {
        if (signal.aborted) return;
        if ("progress" in line) this.progress = line.progress;
        else if ("error" in line) problem = line.error;
        else this.result = line;
        redraw();
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      problem = error.message;
    }
    if (signal.aborted) return;
    this.progress = null;
    this.problem = this.result ? "" : problem.replace(/^rule: /, "");
    redraw();
  }
}
