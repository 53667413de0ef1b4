// Answers from the HTTP API, kept fresh by being read. Views read while drawing, so a view that is
// closed, hidden or paused makes no requests.

import { ApiError, api } from "../lib/api.js";
import { redraw } from "../lib/frame.js";
import { pointedList } from "../lib/steady.js";
import { hub } from "./hub.js";

// Typing changes a path with every key.
const LEAST_GAP_MS = 150;

let edits = 0;
/** @type {Maybe<ApiError>} */
let staleBecause = null;

/** Why something that was read since the last call is out of date, if anything is. */
export function takeStaleness() {
  const error = staleBecause;
  staleBecause = null;
  return error;
}

/** Have everything read again, after a change made from this page or a reconnection. */
export function refreshAll() {
  edits++;
  redraw();
}

/** @template T */
export class Remote {
  /** The latest answer. It stays while the next one loads. @type {Maybe<T>} */
  data = null;
  /** @type {Maybe<ApiError>} */
  error = null;
  path = "";
  /** Whether it is read again only while the socket is up. */
  needsLink = true;
  #everyMs;
  #pauses;
  #edits = edits;
  #loading = false;
  #loadedAt = -Infinity;

  /** @param {number} everyMs @param {{pauses?: boolean}} [options] whether pausing the page holds it */
  constructor(everyMs, { pauses = true } = {}) {
    this.#everyMs = everyMs;
    this.#pauses = pauses;
  }

  /** @param {string} path */
  read(path) {
    const age = performance.now() - this.#loadedAt;
    if (this.data && this.error && this.error.status !== 404) staleBecause = this.error;
    if (this.#loading) return this.data;
    if (path !== this.path || this.#edits !== edits) {
      if (age < LEAST_GAP_MS) redraw();
      else this.#load(path);
    } else if (this.#mayRefresh() && this.isDue(age)) {
      this.#load(path);
    }
    return this.data;
  }

  #mayRefresh() {
    return (hub.link === "live" || !this.needsLink) && !(hub.paused && this.#pauses);
  }

  /** @param {number} ageMs */
  isDue(ageMs) {
    return ageMs > this.#everyMs;
  }

  /** @param {string} path @returns {Promise<T>} */
  fetch(path) {
    return api(path);
  }

  /** @param {string} path */
  async #load(path) {
    this.#loading = true;
    this.#edits = edits;
    try {
      this.data = await this.fetch(path);
      this.error = null;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.error = error;
      if (path !== this.path) this.data = null;
    } finally {
      this.path = path;
      this.#loading = false;
      this.#loadedAt = performance.now();
      redraw();
    }
  }
}

/**
 * A list that the hub gives a page at a time.
 * @template T @extends {Remote<T[]>}
 */
export class Pages extends Remote {
  hasMore = false;
  #field;
  #growsAtEnd;
  #wanted = 1;
  /** @type {{items: T[], next: Maybe<string>}[]} */
  #pages = [];

  /**
   * @param {string} field the answer's key for its items @param {number} everyMs
   * @param {{growsAtEnd?: boolean}} [options] for a list in which only the last page can change
   */
  constructor(field, everyMs, { growsAtEnd = false } = {}) {
    super(everyMs);
    this.#field = field;
    this.#growsAtEnd = growsAtEnd;
  }

  /** @param {any} answer @returns {T[]} */
  itemsOf(answer) {
    return answer[this.#field];
  }

  more() {
    this.#wanted = this.#pages.length + 1;
    refreshAll();
  }

  /** @param {number} ageMs */
  isDue(ageMs) {
    // New items at the top would move the rows under the pointer.
    const held = this.#growsAtEnd ? this.hasMore : this.data?.length && pointedList();
    return super.isDue(ageMs) && (this.error !== null || !held);
  }

  /** @param {string} path */
  async fetch(path) {
    if (path !== this.path) this.#wanted = 1;
    const keeps = this.#growsAtEnd || this.#wanted > this.#pages.length;
    const pages = keeps ? this.#pages.slice(0, this.#wanted - 1) : [];
    while (pages.length < this.#wanted && pages.at(-1)?.next !== null) {
      const cursor = pages.at(-1)?.next;
      const query = cursor
        ? `${path.includes("?") ? "&" : "?"}cursor=${encodeURIComponent(cursor)}`
        : "";
      const answer = await api(path + query);
      pages.push({ items: this.itemsOf(answer), next: answer.next });
    }
    this.#pages = pages;
    this.#wanted = pages.length;
    this.hasMore = pages.at(-1)?.next != null;
    return pages.flatMap((page) => page.items);
  }
}
