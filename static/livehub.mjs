/**
 * Sends a Node program's events to a Livehub hub. Needs Node 20 and nothing else.
 *
 *     import { connect } from "./livehub.mjs";
 *     runner.on("*", connect().send);
 */

import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { hostname } from "node:os";

/**
 * @typedef {object} Options
 * @property {string} [url] The hub, or several with commas. By default `HUB_URL`, else `http://127.0.0.1:8700`.
 * @property {string} [token] By default `HUB_TOKEN`.
 * @property {string} [source] Names this process and no other. By default its host and process id.
 * @property {number} [bufferBytes] How much may wait for an absent hub. By default 32 MiB.
 * @property {number} [exitTimeoutMs] How long exiting waits for the hub. By default 2 seconds.
 * @property {(message: string) => void} [warn] Told of each problem once. By default the console.
 *
 * @typedef {object} Connection
 * @property {(event: unknown) => void} send Queues a copy of an event. It never blocks or throws.
 * @property {(timeoutMs?: number) => Promise<boolean>} flush True once the hub has stored it all.
 * @property {string} source
 * @property {number} dropped How many events have been given up, mostly for lack of room.
 *
 * @typedef {{json: string, bytes: number, isToken: boolean}} Entry
 * @typedef {{seq: number, entries: Entry[], dropped: number}} Batch
 */

const LINGER_MS = 20;
const CONNECT_TIMEOUT_MS = 2000;
const REQUEST_TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;
const BATCH_BYTES = 1024 * 1024;
const EVENT_CHARS = 1024 * 1024;
const TEXT_CHARS = 256 * 1024;
const DEPTH = 64;
const MOST_WARNINGS = 20;
const TOKEN_TYPE = /^(agentfootprint\.stream\.)?(token|thinking_delta)$/;

/**
 * @param {Options} [options]
 * @returns {Connection}
 */
export function connect(options = {}) {
  const sender = new Sender(options);
  return {
    send: (event) => sender.send(event),
    flush: (timeoutMs = 5000) => sender.flush(timeoutMs),
    source: sender.source,
    get dropped() {
      return sender.dropped;
    },
  };
}

/** Senders that hold events, and have not yet had their chance at exit. @type {Set<Sender>} */
const unflushed = new Set();

process.on("beforeExit", () => {
  for (const sender of unflushed) sender.flushAtExit();
  unflushed.clear();
});

/** Posts one numbered batch at a time, until it is answered. Only `flush` keeps Node running. */
class Sender {
  dropped = 0;
  #dropsReported = 0;
  #epoch = randomUUID();
  #seq = 0;
  /** Each moves on to the next address, if there are several. */
  #failures = 0;
  /** @type {Entry[]} */
  #queue = [];
  #queuedBytes = 0;
  #pumping = false;
  /** @type {Set<() => void>} */
  #onDrained = new Set();
  /** @type {Set<string>} */
  #warned = new Set();
  #wake = () => {};
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
    this.source = options.source ?? `${hostname()}-${process.pid}-${this.#epoch.slice(0, 4)}`;
  }

  /** @param {unknown} event */
  send(event) {
    try {
      const entry = encode(event);
      this.#queue.push(entry);
      this.#queuedBytes += entry.bytes;
      this.#makeRoom();
    } catch (error) {
      this.dropped += 1;
      this.#warn(`an event could not be encoded: ${describe(error)}`);
    }
    unflushed.add(this);
    if (!this.#pumping) this.#pump();
  }

  /**
   * @param {number} timeoutMs
   * @returns {Promise<boolean>}
   */
  flush(timeoutMs) {
    if (!this.#pumping) return Promise.resolve(true);
    this.#wake();
    return new Promise((resolve) => {
      const finish = (drained = true) => {
        clearTimeout(timer);
        this.#onDrained.delete(finish);
        resolve(drained);
      };
      const timer = setTimeout(finish, timeoutMs, false);
      this.#onDrained.add(finish);
    });
  }

  async flushAtExit() {
    const stored = await this.flush(this.#options.exitTimeoutMs ?? 2000);
    if (!stored) this.#warn("exiting with events that the hub has not stored");
  }

  /** Frees a quarter at once, so that a full buffer does not cost a pass for every event. */
  #makeRoom() {
    const limit = this.#options.bufferBytes ?? 32 * 1024 * 1024;
    if (this.#queuedBytes <= limit) return;
    for (const tokensOnly of [true, false]) {
      // Other events go only if dropping every token has left too little room.
      if (!tokensOnly && this.#queuedBytes <= limit * 0.95) break;
      this.#queue = this.#queue.filter((entry) => {
        if (this.#queuedBytes <= limit * 0.75 || (tokensOnly && !entry.isToken)) return true;
        this.#queuedBytes -= entry.bytes;
        this.dropped += 1;
        return false;
      });
    }
    this.#warn("the buffer is full, so events are being dropped, tokens first");
  }

  async #pump() {
    this.#pumping = true;
    await this.#sleep(LINGER_MS);
    while (this.#queue.length > 0 || this.dropped > this.#dropsReported) {
      let count = 0;
      let bytes = 0;
      while (count < this.#queue.length && bytes < BATCH_BYTES) bytes += this.#queue[count++].bytes;
      this.#queuedBytes -= bytes;
      const dropped = this.dropped - this.#dropsReported;
      this.#dropsReported = this.dropped;
      await this.#deliver(this.#queue.splice(0, count), dropped);
    }
    this.#pumping = false;
    unflushed.delete(this);
    for (const finish of this.#onDrained) finish();
  }

  /**
   * A batch keeps its number when it is resent, so the hub applies it once.
   * @param {Entry[]} entries
   * @param {number} dropped
   */
  async #deliver(entries, dropped) {
    const batch = { seq: ++this.#seq, entries, dropped };
    for (let delay = FIRST_RETRY_MS; ; delay = Math.min(delay * 2, LONGEST_RETRY_MS)) {
      try {
        const { status, answer } = await this.#post(batch);
        if (status === 413) return await this.#deliverInHalves(batch);
        if (typeof answer.accepted === "number") {
          for (const { reason } of answer.rejected ?? []) this.#warn(`refused: ${reason}`);
          for (const notice of answer.notices ?? []) this.#warn(notice);
          return;
        }
        this.#warn(`the hub answered ${status}, will retry: ${answer.error ?? "no reason given"}`);
      } catch (error) {
        this.#warn(`cannot reach the hub, will retry: ${describe(error)}`);
      }
      this.#failures += 1;
      await this.#sleep(delay * (0.5 + Math.random() / 2));
    }
  }

  /** @param {Batch} batch */
  async #deliverInHalves({ entries, dropped }) {
    if (entries.length > 1) {
      const half = entries.length >> 1;
      await this.#deliver(entries.slice(0, half), dropped);
      await this.#deliver(entries.slice(half), 0);
    } else if (entries.length === 1) {
      this.dropped += 1;
      this.#dropsReported -= dropped;
      this.#warn("an event was dropped: it is larger than the hub takes");
    }
  }

  /**
   * @param {Batch} batch
   * @returns {Promise<{status?: number, answer: Record<string, any>}>}
   */
  #post({ seq, entries, dropped }) {
    const { url = process.env.HUB_URL, token = process.env.HUB_TOKEN } = this.#options;
    const urls = url?.match(/[^,\s]+/g) ?? ["http://127.0.0.1:8700"];
    const base = urls[this.#failures % urls.length].replace(/^ws(s?):/, "http$1:");
    const target = new URL(`${base.includes("://") ? "" : "http://"}${base}`);
    target.pathname = `${target.pathname.replace(/\/+$/, "")}/api/events`;
    target.searchParams.set("source", this.source);
    const head = JSON.stringify({ epoch: this.#epoch, seq, sentAtMs: Date.now(), dropped });
    const body = `${head.slice(0, -1)},"events":[${entries.map((entry) => entry.json).join()}]}`;
    const headers = {
      "content-type": "application/json",
      ...(token ? { authorization: `Bearer ${token.trim()}` } : {}),
    };
    // Not fetch, whose sockets would keep the program from exiting while the hub is stalled.
    return new Promise((resolve, reject) => {
      const transport = target.protocol === "https:" ? https : http;
      const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const request = transport.request(target, { method: "POST", headers, signal });
      request.on("socket", (socket) => {
        socket.unref();
        // Even so, Node cannot exit while it is connecting.
        const giveUp = () => socket.connecting && request.destroy(new Error("no connection came"));
        if (socket.connecting) setTimeout(giveUp, CONNECT_TIMEOUT_MS).unref();
      });
      request.on("error", reject);
      request.on("response", (response) => {
        let text = "";
        response.setEncoding("utf8");
        response.on("data", (chunk) => {
          text += chunk;
        });
        response.on("error", reject);
        response.on("end", () => resolve({ status: response.statusCode, answer: parse(text) }));
      });
      request.end(body);
    });
  }

  /**
   * `flush` cuts it short.
   * @param {number} ms
   * @returns {Promise<void>}
   */
  #sleep(ms) {
    return new Promise((resolve) => {
      this.#wake = resolve;
      setTimeout(resolve, ms).unref();
    });
  }

  /** @param {string} message */
  #warn(message) {
    if (this.#warned.has(message) || this.#warned.size >= MOST_WARNINGS) return;
    this.#warned.add(message);
    try {
      (this.#options.warn ?? console.warn)(`Livehub: ${message}`);
    } catch {
      // A broken logger must not stop the agent or the sending.
    }
  }
}

/**
 * @param {any} event
 * @returns {Entry}
 */
function encode(event) {
  const { type, payload, meta } = event;
  const json = JSON.stringify({
    type,
    payload: fields(payload),
    meta: { wallClockMs: Date.now(), ...fields(meta) },
  });
  return { json, bytes: Buffer.byteLength(json), isToken: TOKEN_TYPE.test(type) };
}

/**
 * Each field has its own allowance, so that a huge result cannot crowd out a call's id.
 * @param {any} object
 * @returns {any}
 */
function fields(object) {
  if (typeof object !== "object" || object === null || Array.isArray(object)) {
    return plain(object, [], { chars: EVENT_CHARS });
  }
  const copy = (/** @type {string} */ key) => member(object, key, [object], { chars: EVENT_CHARS });
  return Object.fromEntries(Object.keys(object).map((key) => [key, copy(key)]));
}

/**
 * @param {any} holder
 * @param {string | number} key
 * @param {object[]} ancestors
 * @param {{chars: number}} allowance
 */
function member(holder, key, ancestors, allowance) {
  try {
    return plain(holder[key], ancestors, allowance);
  } catch (error) {
    return `[unreadable: ${describe(error)}]`;
  }
}

/**
 * A copy of any value that JSON can hold, within the allowance.
 * @param {any} value
 * @param {object[]} ancestors
 * @param {{chars: number}} allowance
 * @returns {unknown}
 */
function plain(value, ancestors, allowance) {
  allowance.chars -= 8;
  if (typeof value === "string") {
    const room = Math.max(100, Math.min(TEXT_CHARS, allowance.chars));
    allowance.chars -= Math.min(value.length, room);
    if (value.length <= room) return value;
    return `${value.slice(0, room - 50)}… [cut: ${Buffer.byteLength(value)} bytes in all]`;
  }
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) {
    return String(value);
  }
  if (typeof value === "function" || typeof value === "symbol") return undefined;
  if (typeof value !== "object" || value === null) return value;
  if (ancestors.includes(value)) return "[circular]";
  if (ancestors.length >= DEPTH) return "[cut: nested too deeply]";
  if (value instanceof Error) return plain(describe(value), ancestors, allowance);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer)
    return `[${value.byteLength} bytes]`;
  const inside = [...ancestors, value];
  if (typeof value.toJSON === "function") return plain(value.toJSON(), inside, allowance);
  if (value instanceof Map) return plain(Object.fromEntries(value), inside, allowance);
  if (value instanceof Set) return plain([...value], inside, allowance);
  const isArray = Array.isArray(value);
  /** @type {[string | number, unknown][]} */
  const members = [];
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    if (allowance.chars <= 0) {
      members.push(["…", "[cut: too large]"]);
      break;
    }
    allowance.chars -= isArray ? 0 : String(key).length;
    members.push([key, member(value, key, inside, allowance)]);
  }
  return isArray ? members.map(([, item]) => item) : Object.fromEntries(members);
}

/** @param {unknown} error */
function describe(error) {
  return error instanceof Error ? `${error.name}: ${error.message}` : "an error";
}

/**
 * @param {string} text
 * @returns {Record<string, any>}
 */
function parse(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}
