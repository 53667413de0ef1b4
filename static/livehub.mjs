/**
 * Sends a Node program's events to a Livehub hub. Needs Node 20 and nothing else.
 *
 *     import { connect } from "./livehub.mjs";
 *     runner.on("*", connect().send);
 *
 * It is one file so that one download installs it. From the top: `Run` reports one run and obeys
 * its commands, `Blocks` says which calls may not start, `Sender` stores events with the hub exactly
 * once, `Socket` is the WebSocket that Node 20 lacks, `Inputs` sends a conversation's messages once,
 * `mergeTokens` makes one event of a call's tokens, `encode` copies any value, and `Media` is the
 * binary content in one.
 * Nothing here keeps Node running, except what the program itself awaits: a flush, an answer, the
 * first blocks or the end of a pause.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { isUtf8 } from "node:buffer";
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import http from "node:http";
import https from "node:https";
import { hostname } from "node:os";

/**
 * @typedef {object} Options
 * @property {string} [url] The hub, or several with commas. By default `HUB_URL`, else `http://127.0.0.1:8700`.
 * @property {string} [token] By default `HUB_TOKEN`.
 * @property {string} [source] Names this process and no other. By default its host and process id.
 * @property {boolean} [control] Lets the hub block calls, and stop, pause and answer runs. By default `HUB_CONTROL`.
 * @property {number} [bufferBytes] How much may wait for an absent hub. By default 32 MiB.
 * @property {number} [exitTimeoutMs] How long exiting waits for the hub. By default 2 seconds.
 * @property {(message: string) => void} [warn] Told of each problem once. By default the console.
 *
 * @typedef {object} Connection
 * @property {(event: unknown) => void} send Queues a copy of an event. It never blocks or throws.
 * @property {<T>(options: RunOptions, work: (run: Run) => T) => Promise<Awaited<T>>} run
 *   Reports `work` as a run, and gives its result or its error.
 * @property {() => Record<string, string>} headers Name the current run and call to another service.
 * @property {<T>(headers: unknown, work: () => T) => T} continueFrom
 *   Runs that `work` opens are children of the run that gave `headers`. Bad ones are ignored.
 * @property {(timeoutMs?: number) => Promise<boolean>} flush True once the hub has stored it all.
 * @property {string} source
 * @property {number} dropped How many events have been given up, mostly for lack of room.
 *
 * @typedef {object} RunOptions
 * @property {string} [agent]
 * @property {string} [sessionId]
 * @property {string} [prompt] What the run was asked.
 * @property {Record<string, string | number>} [labels]
 * @property {AbortSignal} [signal] Cancels the run, as the hub can.
 * @property {string} [resumesRunId] A run that was left waiting, which this one continues.
 *
 * @typedef {object} ToolOptions
 * @property {string} [toolCallId]
 * @property {boolean} [needsApproval] The call runs only once somebody approves it in the hub.
 * @property {number} [timeoutMs] How long to wait for that. By default 10 minutes.
 * @property {boolean} [isOpen] The run that this one continues has reported the call's start.
 *
 * @typedef {object} RemoteParent A run of another process, as its header describes it.
 * @property {string} source
 * @property {string} runId
 * @property {string} [toolCallId]
 * @property {string} [sessionId]
 * @property {string} [secret] Lets a token that is limited to other sources name this parent.
 * @property {Record<string, string>} [labels]
 *
 * @typedef {{action: string, text?: string}} Answer
 * @typedef {Answer & {id: string, runId: string, toolCallId: string, waitId: string, startWallClockMs?: number | null}} Command
 * @typedef {{status?: number, answer: Record<string, any>}} Reply
 * @typedef {{json: string, bytes: number, isToken: boolean, run: string, call?: string, withoutMedia?: string}} Entry
 *   Only a token that can be merged has a `call`.
 * @typedef {{chars: number, media?: Media[]}} Allowance What a copy may still take, and where it lists media, if it may have any.
 * @typedef {{seq: number, entries: Entry[], dropped: number, blocks?: object}} Batch
 * @typedef {{matchers: Record<string, string>, effect: string, comment: string, literal?: string[], endsAt: number}} Block
 * @typedef {"tool" | "model"} Kind
 */

const LINGER_MS = 20;
const CONNECT_TIMEOUT_MS = 2000;
const MISDIRECTED = 421;
const IS_TLS = /^(https|wss):/i;
const DETOUR_MS = 1000;
const REQUEST_TIMEOUT_MS = 10_000;
const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 5000;
const SOCKET_RETRY_MS = 60_000;
const KEEP_ALIVE_MS = 15_000;
const POLL_SECONDS = 25;
const HEARTBEAT_MS = 5000;
const ANSWER_TIMEOUT_MS = 600_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
/** How long a cancelled call has to stop, before it is called abandoned. */
const STOP_GRACE_MS = 250;
const BATCH_BYTES = 1024 * 1024;
const EVENT_CHARS = 1024 * 1024;
const TEXT_CHARS = 256 * 1024;
const DEPTH = 64;
const BUFFER_BYTES = 32 * 1024 * 1024;
/** The hub keeps no larger piece of media. */
const MAX_MEDIA_BYTES = 5 * 1024 * 1024;
/** The base64 of one such piece. */
const MEDIA_CHARS_AN_EVENT = 7 * 1024 * 1024;
const MIN_MEDIA_BYTES = 65;
/** Shorter base64 is copied as any text is. */
const MIN_MEDIA_CHARS = 16 * 1024;
const DATA_URL = /^data:([\w.+/-]*)(?:;[\w=.+-]+)*;base64,/;
/** The hub takes media out of only these events. */
const TYPE_WITH_MEDIA = /^(agentfootprint\.stream\.)?(tool_start|tool_end|llm_start)$/;
const INPUT_CHARS = 4 * 1024 * 1024;
const MAX_MESSAGES = 10_000;
const MAX_CONVERSATIONS = 200;
const INPUTS_A_CONVERSATION = 4;
const MAX_WARNINGS = 20;
const MAX_COMMAND_IDS = 10_000;
const TOKEN_TYPE = /^(agentfootprint\.stream\.)?(token|thinking_delta)$/;
const MERGEABLE_TYPE = /^(agentfootprint\.stream\.)?token$/;
const MODEL_CALL_TYPE = /^(agentfootprint\.stream\.)?llm_(start|end)$/;
const MAX_STREAMING_CALLS = 10_000;
/** No hub cuts a value of this size. */
const MAX_MERGED_BYTES = 256;
/** Merged tokens have one time, so a backlog must not become one moment. */
const MAX_MERGED_MS = 1000;
const NO_UPGRADE =
  "a proxy drops the WebSocket's Upgrade header, so events are posted, and the hub is slow to " +
  "notice if this process dies. In nginx, add: proxy_http_version 1.1; " +
  "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;";
const CHANGED = "Denied: its arguments changed while it waited for approval";
const CONTROLS = ["cancel", "cancel_call", "pause", "answer"];
/** How long the first call waits to learn the blocks. */
const FIRST_BLOCKS_MS = 2000;
const MAX_EXCEPTED_TOOLS = 64;
/** The matcher that names each kind of call. */
const NAMED_BY = { tool: "toolName", model: "model" };
const CALL_START_TYPE = /^(?:agentfootprint\.stream\.)?(tool|llm)_start$/;
const PARENT_HEADER = "livehub-parent";
/** Common servers take 8 KB in one header. */
const MAX_HEADER_CHARS = 6000;
const MAX_HEADER_BYTES = (MAX_HEADER_CHARS * 3) / 4;
const MAX_LABELS = 64;
const MAX_ID_CHARS = 1024;

/**
 * @param {Options} [options]
 * @returns {Connection}
 */
export function connect(options = {}) {
  const sender = new Sender(options);
  /** @type {Connection} */
  const connection = {
    send: (event) => sender.send(event),
    run: (options, work) => new Run(sender, options).perform(work),
    headers: () => {
      const { run, toolCallId, remote } = parents.getStore() ?? {};
      return writeHeaders(run ? run.asParent(toolCallId) : remote, sender);
    },
    continueFrom: (headers, work) => {
      const remote = readHeaders(headers);
      return remote ? parents.run({ remote }, work) : work();
    },
    flush: (timeoutMs = 5000) => sender.flush(timeoutMs),
    source: sender.source,
    get dropped() {
      return sender.dropped;
    },
  };
  // A program may keep only these functions, so the socket stays for as long as either does.
  let kept = 2;
  for (const part of [connection.send, connection.run]) {
    finalizers.register(part, () => --kept || sender.release());
  }
  return connection;
}

/** Closes the sockets of a program that connects anew for each task. @type {FinalizationRegistry<() => unknown>} */
const finalizers = new FinalizationRegistry((finalize) => finalize());

/** Senders with a socket, or with events that are not stored. @type {Set<Sender>} */
const senders = new Set();

process.on("beforeExit", () => {
  for (const sender of senders) sender.flushAtExit();
});
process.on("exit", () => {
  for (const sender of senders) sender.leave();
});

/**
 * The run and the tool call that code is inside, or else the run elsewhere that it continues.
 * @type {AsyncLocalStorage<{run?: Run, toolCallId?: string, remote?: RemoteParent}>}
 */
const parents = new AsyncLocalStorage();

/**
 * The header is JSON in base64url, as the Python client's is.
 * @param {RemoteParent | undefined} parent
 * @param {Sender} sender
 * @returns {Record<string, string>}
 */
function writeHeaders(parent, sender) {
  if (!parent) return {};
  const size = (/** @type {unknown} */ value) => Buffer.byteLength(JSON.stringify(value));
  let room = MAX_HEADER_BYTES - size({ ...parent, labels: {} });
  if (room < 0) {
    sender.warn("a run's ids are too long for a header, so other services cannot continue it");
    return {};
  }
  // Shortest first, so that one long label cannot push out the others.
  const labels = Object.entries(parent.labels ?? {}).sort((a, b) => size(a) - size(b));
  const kept = [];
  for (const label of labels.filter((label) => label.every(isId)).slice(0, MAX_LABELS)) {
    room -= size(label) - 1;
    if (room >= 0) kept.push(label);
  }
  if (kept.length < labels.length) {
    sender.warn(
      "a run's longest labels do not fit in a header, " +
        "so blocks that name them will not hold in other services",
    );
  }
  const json = JSON.stringify({ ...parent, labels: Object.fromEntries(kept) });
  return { [PARENT_HEADER]: Buffer.from(json).toString("base64url") };
}

/**
 * @param {any} headers An object, a `Headers` or a list of pairs, of text or buffers.
 * @returns {RemoteParent | undefined}
 */
function readHeaders(headers) {
  try {
    const pairs = Symbol.iterator in headers ? [...headers] : Object.entries(headers);
    const value = String(pairs.find(([name]) => String(name).toLowerCase() === PARENT_HEADER)[1]);
    if (value.length > MAX_HEADER_CHARS || !/^[\w-]+$/.test(value)) return undefined;
    const parent = JSON.parse(Buffer.from(value, "base64url").toString());
    const { source, runId, toolCallId, sessionId, secret, labels = {} } = parent;
    const optional = [toolCallId, sessionId, secret].filter((id) => id !== undefined);
    const named = Object.entries(labels);
    if (typeof labels !== "object" || Array.isArray(labels) || named.length > MAX_LABELS) {
      return undefined;
    }
    if (![source, runId, ...optional, ...named.flat()].every(isId)) return undefined;
    return { source, runId, toolCallId, sessionId, secret, labels: Object.fromEntries(named) };
  } catch {
    return undefined;
  }
}

/** Half of a surrogate pair is no text, and would make the whole header unreadable. @param {unknown} value */
function isId(value) {
  if (typeof value !== "string" || /\p{Surrogate}/u.test(value)) return false;
  return value.length > 0 && value.length <= MAX_ID_CHARS;
}

/**
 * One run: its calls and waits, and the commands that the hub sends for it. `connect().run` makes
 * one. The members that are marked internal are left out of the package's types.
 */
export class Run {
  /** @type {string} */
  id = randomUUID();
  /** The run's answer. By default what its work returns, if that is text. @type {unknown} */
  output;
  #sender;
  #options;
  #meta;
  #stop = new AbortController();
  #isLeftWaiting = false;
  #parent = parents.getStore();
  /** Its own, without those that it inherits. @type {Record<string, unknown>} */
  #labels = {};
  /** What its headers carry, once it has given any. @type {string | undefined} */
  #secret;
  /** How many starts are still to be sent of calls that the blocks have been asked about. */
  #checked = { tool: 0, model: 0 };
  /**
   * The open tool calls. Ids are used again, and `openedAt` tells the uses apart. `giveUp` settles
   * as its call does.
   * @type {Map<string, {openedAt: number, giveUp: () => Promise<unknown>}>}
   */
  #calls = new Map();
  /** @type {Map<string, {ask: string, settle: (answer: Answer | null) => void}>} */
  #questions = new Map();
  /** @type {{resumed: Promise<void>, resume: () => void, held?: Promise<void>} | null} */
  #pause = null;

  /**
   * @internal
   * @param {Sender} sender
   * @param {RunOptions} options
   */
  constructor(sender, options) {
    const { agent, resumesRunId } = options;
    const sessionId = options.sessionId ?? this.#parent?.remote?.sessionId;
    this.#sender = sender;
    this.#options = options;
    this.#meta = { runId: this.id, agent, sessionId, resumesRunId, concurrent: true };
    /** Aborted when the run is cancelled. Pass it to whatever can stop. */
    this.signal = this.#stop.signal;
    // Each call that is open listens to it.
    setMaxListeners(0, this.signal);
  }

  /**
   * @internal
   * @template T
   * @param {(run: Run) => T} work
   * @returns {Promise<Awaited<T>>}
   */
  async perform(work) {
    const { prompt, labels, signal, resumesRunId } = this.#options;
    const controls = this.#sender.control ? CONTROLS : undefined;
    this.#sender.runs.set(this.id, this);
    // The hub would pass a remote parent's labels on too, but only if it knows that parent.
    const inherited = { ...this.#parent?.remote?.labels, ...labels };
    const inherits = this.#parent?.remote && Object.keys(inherited).length <= MAX_LABELS;
    const meta = { labels: inherits ? inherited : labels, ...this.#parentIds() };
    this.send("run_start", { controls, held: true }, meta);
    if (!resumesRunId) this.send("turn_start", { userPrompt: prompt });
    const unlink = onAbort(signal, (reason) => this.#stop.abort(reason));
    try {
      const result = await parents.run({ run: this }, work, this);
      this.output ??= result;
      this.#end();
      return result;
    } catch (error) {
      this.#end({ error });
      throw error;
    } finally {
      unlink();
    }
  }

  #parentIds() {
    const { run, toolCallId, remote } = this.#parent ?? {};
    /** @type {RemoteParent | undefined} */
    const parent = run ? { runId: run.id, source: run.#sender.source, toolCallId } : remote;
    return {
      parentRunId: parent?.runId,
      parentSource: parent?.source,
      parentToolCallId: parent?.toolCallId,
      parentSecret: parent?.secret,
    };
  }

  /**
   * What another service needs to continue this run. The hub is told only the secret's digest.
   * @internal
   * @param {string} [toolCallId]
   * @returns {RemoteParent}
   */
  asParent(toolCallId) {
    if (!this.#secret) {
      this.#secret = randomBytes(16).toString("hex");
      const secretDigest = createHash("sha256").update(this.#secret).digest("hex");
      this.send("run_start", { secretDigest, held: false });
    }
    const session = this.#meta.sessionId;
    return {
      source: this.#sender.source,
      runId: this.id,
      toolCallId: toolCallId === undefined ? undefined : String(toolCallId),
      sessionId: session ? String(session) : undefined,
      secret: this.#secret,
      labels: Object.fromEntries([...this.#allLabels()].filter(([, value]) => value)),
    };
  }

  /** Its own labels, and those of its ancestors that it does not set. */
  #allLabels() {
    /** @type {Map<string, string>} */
    const labels = new Map();
    /** @type {Run | undefined} */
    let run = this;
    for (; run; run = run.#parent?.run) {
      const both = [run.#labels, run.#parent?.remote?.labels ?? {}];
      for (const [label, value] of both.flatMap((some) => Object.entries(some))) {
        if (value != null && !labels.has(label)) labels.set(label, String(value));
      }
    }
    return labels;
  }

  /** @param {{error: any}} [failure] */
  #end(failure) {
    if (!this.#sender.runs.delete(this.id)) return;
    for (const { settle } of this.#questions.values()) settle(null);
    this.#resume();
    const reason = this.signal.aborted ? this.signal.reason : failure?.error;
    if (this.signal.aborted ? reason?.name !== "TimeoutError" : reason?.name === "AbortError") {
      this.send("run_end", { status: "cancelled", outcome: reason?.message });
    } else if (failure || this.signal.aborted) {
      this.send("error.fatal", { error: describe(reason) });
    } else if (!this.#isLeftWaiting) {
      this.send("turn_end", { finalContent: typeof this.output === "string" ? this.output : null });
      this.send("run_end");
    }
  }

  #resume() {
    this.#pause?.resume();
    this.#pause = null;
  }

  /** For work that can no longer finish. @internal @param {string} reason */
  abandon(reason) {
    this.#stop.abort(new DOMException(reason, "AbortError"));
    this.#end();
  }

  /** The run does not end with its work: a later one continues it, through `resumesRunId`. */
  leaveWaiting() {
    this.#isLeftWaiting = true;
  }

  /**
   * Sends a native event of this run.
   * @param {string} type
   * @param {object} [payload]
   * @param {Record<string, any>} [meta]
   */
  send(type, payload, meta) {
    if (meta?.labels) Object.assign(this.#labels, meta.labels);
    const kind = kindStartedBy(type);
    const isChecked = kind !== undefined && this.#checked[kind] > 0;
    if (isChecked) this.#checked[kind] -= 1;
    this.#sender.send({ type, payload, meta: { ...this.#meta, ...meta } }, isChecked);
  }

  /** Shows a tool call that is not about to run. @internal @param {object} payload That of `tool_start`. */
  showUnstarted(payload) {
    this.#checked.tool += 1;
    this.send("tool_start", payload);
  }

  /**
   * Says that blocks cannot stop a tool, which runs elsewhere.
   * @internal
   * @param {string} toolName `*` for any.
   */
  cannotBlock(toolName) {
    this.#sender.blocks.except(toolName);
  }

  /**
   * Call it before each model call, with its `model`. It holds while the run is paused, and throws
   * if the run is cancelled or the call is blocked.
   * @param {{model?: string, timeoutMs?: number}} [call] `timeoutMs` is how long approval may take.
   */
  async checkpoint(call) {
    await this.#sender.blocksKnown();
    await this.#hold();
    if (call) await this.#admitModelCall(call.model, call.timeoutMs);
  }

  /**
   * @param {string | undefined} model
   * @param {number | undefined} timeoutMs
   */
  async #admitModelCall(model, timeoutMs) {
    const block = this.#blockFor("model", model);
    let refusal = blockedBy(block);
    if (block?.effect === "ask") {
      const wait = {
        ask: "approval",
        reason: approvalQuestion(`a call of ${model || "a model"}`, block),
      };
      const answer = await this.#ask(wait, timeoutMs, this.signal);
      if (answer?.action === "approve") await this.#hold();
      else refusal = denial(answer);
      refusal ??= blockedBy(this.#blockFor("model", model));
    }
    this.#checked.model += 1;
    if (refusal === undefined) return;
    const meta = { runtimeStageId: randomUUID() };
    this.send("llm_start", { model }, meta);
    this.send("llm_end", { error: refusal, denied: true }, meta);
    throw new Error(refusal);
  }

  /**
   * @param {Kind} kind
   * @param {string | undefined} name
   */
  #blockFor(kind, name) {
    const { blocks, source } = this.#sender;
    if (blocks.isEmpty) return undefined;
    const call = { [NAMED_BY[kind]]: name ?? "", agent: this.#options.agent || source, source };
    for (const [label, value] of this.#allLabels()) call[`label:${label}`] = value;
    return blocks.find(kind, call);
  }

  async #hold() {
    while (this.#pause && !this.signal.aborted) {
      const pause = this.#pause;
      pause.held ??= this.#wait({ waitId: `pause-${randomUUID()}`, reason: "Paused" }, async () => {
        const keepRunning = setInterval(() => {}, MAX_TIMER_MS);
        const unlink = onAbort(this.signal, pause.resume);
        await pause.resumed;
        unlink();
        clearInterval(keepRunning);
      });
      await pause.held;
    }
    this.signal.throwIfAborted();
  }

  /**
   * Reports `work` as a tool call. It throws if the call is blocked, denied or cancelled.
   * @template T
   * @param {string} toolName
   * @param {unknown} args
   * @param {(signal: AbortSignal) => T} work
   * @param {ToolOptions} [options]
   * @returns {Promise<Awaited<T>>}
   */
  async tool(toolName, args, work, options = {}) {
    if (this.#pause || this.signal.aborted || this.#sender.blocks.isAwaited)
      await this.checkpoint();
    const block = this.#blockFor("tool", toolName);
    const needsApproval = block ? block.effect === "ask" : options.needsApproval;
    // A person must see these very arguments, and not those that an earlier run has shown.
    const isOpen = options.isOpen && block?.effect !== "ask";
    const toolCallId = this.#unusedCallId(options.toolCallId || randomUUID());
    const openedAt = isOpen ? 0 : Date.now();
    const guarded = needsApproval ? true : undefined;
    if (!isOpen) this.showUnstarted({ toolCallId, toolName, args, guarded });
    const stop = new AbortController();
    const unlink = onAbort(this.signal, (reason) => stop.abort(reason));
    let denied = false;
    const call = (async () => {
      let refusal = blockedBy(block);
      if (needsApproval) {
        const wait = { toolCallId, ask: "approval", reason: approvalQuestion(toolName, block) };
        const shown = asShown(args);
        const answer = await this.#ask(wait, options.timeoutMs, stop.signal);
        denied = answer?.action !== "approve";
        if (denied) throw new Error(denial(answer));
        await this.checkpoint();
        stop.signal.throwIfAborted();
        refusal = asShown(args) === shown ? blockedBy(this.#blockFor("tool", toolName)) : CHANGED;
      }
      denied = refusal !== undefined;
      if (denied) throw new Error(refusal);
      return parents.run({ run: this, toolCallId }, work, stop.signal);
    })();
    const outcome = unlessAbandoned(call, stop.signal);
    const giveUp = () => {
      stop.abort(new DOMException("An operator cancelled this call", "AbortError"));
      return outcome;
    };
    this.#calls.set(toolCallId, { openedAt, giveUp });
    try {
      const result = await outcome;
      this.send("tool_end", { toolCallId, result });
      return result;
    } catch (error) {
      this.send("tool_end", { toolCallId, error: describe(error), denied: denied || undefined });
      throw error;
    } finally {
      if (this.#calls.get(toolCallId)?.giveUp === giveUp) this.#calls.delete(toolCallId);
      unlink();
    }
  }

  /** Models reuse ids, and a wait must name one call. @param {string} given */
  #unusedCallId(given) {
    let id = given;
    for (let copies = 2; this.#calls.has(id); copies++) id = `${given}#${copies}`;
    return id;
  }

  /**
   * Shows the run, or one call of it, as waiting for a person until `work` is done.
   * @template T
   * @param {string} reason
   * @param {() => T} work
   * @param {{toolCallId?: string}} [options]
   * @returns {Promise<Awaited<T>>}
   */
  wait(reason, work, { toolCallId } = {}) {
    return this.#wait({ waitId: randomUUID(), toolCallId, reason }, work);
  }

  /**
   * @template T
   * @param {{waitId: string, reason: string, toolCallId?: string}} wait
   * @param {() => T} work
   * @returns {Promise<Awaited<T>>}
   */
  async #wait({ waitId, toolCallId, reason }, work) {
    this.send("wait_start", { waitId, toolCallId, reason, answerable: false });
    try {
      return await work();
    } finally {
      this.send("wait_end", { waitId, toolCallId });
    }
  }

  /**
   * True only if somebody approves in the hub, in time.
   * @param {string} reason
   * @param {{timeoutMs?: number}} [options]
   */
  async approve(reason, { timeoutMs } = {}) {
    const answer = await this.#ask({ reason, ask: "approval" }, timeoutMs, this.signal);
    return answer?.action === "approve";
  }

  /**
   * The answer that somebody gives in the hub, or null if none comes in time.
   * @param {string} question
   * @param {{options?: string[], timeoutMs?: number}} [settings]
   */
  async ask(question, { options, timeoutMs } = {}) {
    const wait = { reason: question, ask: "question", options };
    const answer = await this.#ask(wait, timeoutMs, this.signal);
    return answer?.action === "answer" ? (answer.text ?? "") : null;
  }

  /**
   * @param {{ask: string, reason: string, toolCallId?: string}} wait
   * @param {number | undefined} timeoutMs
   * @param {AbortSignal} signal
   * @returns {Promise<Answer | null>}
   */
  async #ask(wait, timeoutMs, signal) {
    signal.throwIfAborted();
    if (!this.#sender.control) {
      this.#sender.warn("nobody can approve or answer: set control: true, or HUB_CONTROL=1");
      return null;
    }
    const waitId = randomUUID();
    this.send("wait_start", { ...wait, waitId });
    // Where no socket opens, only these tell the hub that someone is there to take an answer.
    const beat = () => this.send("run_heartbeat", { everyMs: HEARTBEAT_MS });
    const beating = setInterval(beat, HEARTBEAT_MS);
    beat();
    /** @type {Answer | null} */
    const answer = await new Promise((resolve) => {
      /** @param {Answer | null} answer */
      const settle = (answer) => {
        this.#questions.delete(waitId);
        clearTimeout(timer);
        clearInterval(beating);
        // The work that follows may block the event loop, and with it any heartbeat.
        if (this.#questions.size === 0) this.send("run_heartbeat", { everyMs: null });
        unlink();
        resolve(answer);
      };
      const patienceMs = Math.min(timeoutMs ?? ANSWER_TIMEOUT_MS, MAX_TIMER_MS);
      const timer = setTimeout(settle, patienceMs, null);
      const unlink = onAbort(signal, () => settle(null));
      this.#questions.set(waitId, { ask: wait.ask, settle });
    });
    const said = answer && ({ approve: "approved", deny: "denied" }[answer.action] ?? answer.text);
    const unanswered = signal.aborted ? "withdrawn" : "timed out";
    const ending = answer ? { answer: said } : { resolution: unanswered };
    this.send("wait_end", { waitId, toolCallId: wait.toolCallId, ...ending });
    signal.throwIfAborted();
    return answer;
  }

  /**
   * Carries out a command.
   * @internal
   * @param {Command} command
   * @param {(status: "applied" | "refused", reason?: string) => void} report
   */
  obey({ action, toolCallId, waitId, text, startWallClockMs }, report) {
    if (action === "cancel") {
      report("applied");
      this.#stop.abort(new DOMException("An operator cancelled this run", "AbortError"));
    } else if (action === "cancel_call") {
      const call = this.#calls.get(toolCallId);
      if (!call) return report("refused", "That call is not running in this process");
      if ((startWallClockMs ?? call.openedAt) < call.openedAt) {
        return report("refused", "That call has ended, and another has its id");
      }
      call.giveUp().then(
        () => report("refused", "The call finished first"),
        (error) => report("applied", error instanceof Abandoned ? "abandoned" : undefined),
      );
    } else if (action === "pause") {
      report("applied");
      let resume = () => {};
      /** @type {Promise<void>} */
      const resumed = new Promise((resolve) => {
        resume = resolve;
      });
      this.#pause ??= { resumed, resume };
    } else if (action === "resume") {
      report("applied");
      this.#resume();
    } else if (["approve", "deny", "answer"].includes(action)) {
      const question = this.#questions.get(waitId);
      if (!question) return report("refused", "That wait is over, or is answered elsewhere");
      if (action !== "deny" && (action === "answer") !== (question.ask === "question")) {
        return report("refused", `That wait is for a ${question.ask}, which takes no ${action}`);
      }
      report("applied");
      question.settle({ action, text });
    } else {
      report("refused", `This version of livehub.mjs cannot ${action}`);
    }
  }
}

/** @param {Answer | null} answer */
function denial(answer) {
  if (!answer) return "Denied: nobody approved this call";
  return answer.text ? `Denied: ${answer.text}` : "Denied by an operator";
}

/** Why a call may not run, if this block denies it. @param {Block | undefined} block */
function blockedBy(block) {
  if (!block || block.effect === "ask") return undefined;
  // By these words the hub knows that a run which fails with this error needs no alert.
  return block.comment ? `Denied by a block: ${block.comment}` : "Denied by a block";
}

/**
 * @param {string} what
 * @param {Block | undefined} block
 */
function approvalQuestion(what, block) {
  return `Approve ${what}?${block?.comment ? ` ${block.comment}` : ""}`;
}

/**
 * @param {unknown} type An event's.
 * @returns {Kind | undefined}
 */
function kindStartedBy(type) {
  const word = typeof type === "string" ? CALL_START_TYPE.exec(type)?.[1] : undefined;
  return word === undefined ? word : word === "llm" ? "model" : "tool";
}

/** A call's arguments as the hub is sent them. @param {unknown} args */
function asShown(args) {
  return JSON.stringify(fields({ args }));
}

class Abandoned extends DOMException {}

/**
 * Settles as `call` does. Once `signal` is aborted, a call that does not stop is left behind.
 * @template T
 * @param {Promise<T>} call
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
function unlessAbandoned(call, signal) {
  return new Promise((resolve, reject) => {
    /** @type {NodeJS.Timeout | undefined} */
    let timer;
    const unlink = onAbort(signal, (reason) => {
      const message = `${reason?.message ?? reason}. It was abandoned, and may still be running`;
      timer = setTimeout(reject, STOP_GRACE_MS, new Abandoned(message, "AbortError"));
    });
    call
      .then(resolve, (error) => reject(signal.aborted ? signal.reason : error))
      .finally(() => {
        clearTimeout(timer);
        unlink();
      });
  });
}

/**
 * Calls `listener` when `signal` is aborted, or now if it is. Returns what undoes that.
 * @param {AbortSignal | undefined} signal
 * @param {(reason: any) => void} listener
 */
function onAbort(signal, listener) {
  const tell = () => listener(signal?.reason);
  if (signal?.aborted) tell();
  signal?.addEventListener("abort", tell);
  return () => signal?.removeEventListener("abort", tell);
}

/**
 * The blocks that this process holds, and what it can truthfully say that it enforces. A set is
 * confirmed only once it is in effect. It stays while the hub is away.
 */
class Blocks {
  /** @type {Block[]} */
  #held = [];
  /** @type {string | undefined} */
  version;
  /** Whether the hub has yet to be told of the set, or of a call that no block can stop. */
  isUnconfirmed = false;
  #stopsModels = true;
  /** @type {Set<string>} */
  #exceptTools = new Set();
  /** @type {Promise<void> | undefined} */
  #first;
  #endWait = () => {};

  /** @param {boolean} isAwaited Whether a hub may yet send the first set. */
  constructor(isAwaited) {
    this.isAwaited = isAwaited;
  }

  get isEmpty() {
    return this.#held.length === 0;
  }

  /** @param {Record<string, any>} [set] None comes from a hub that has no blocks at all. */
  receive({ version, blocks = [], behind } = {}) {
    // A hub that lags may have an older set.
    if (!behind || this.version === undefined) {
      const now = performance.now();
      this.#held = blocks.map((/** @type {any} */ block) => ({
        ...block,
        endsAt: now + (block.endsInMs ?? Number.POSITIVE_INFINITY),
      }));
      this.version = version;
    }
    this.isUnconfirmed = true;
    this.stopAwaiting();
  }

  /** Settles once the first set has come, or cannot be expected. */
  first() {
    this.#first ??= new Promise((resolve) => {
      const timer = setTimeout(() => this.stopAwaiting(), FIRST_BLOCKS_MS);
      this.#endWait = () => {
        clearTimeout(timer);
        resolve();
      };
    });
    return this.#first;
  }

  stopAwaiting() {
    this.isAwaited = false;
    this.#endWait();
  }

  /** Notes an event. If it starts a call, no block has had a say in that. @param {any} event */
  noteUnchecked(event) {
    const kind = kindStartedBy(event.type);
    if (kind === "tool") this.except(String(event.payload?.toolName || "*"));
    if (kind === "model" && this.#stopsModels) {
      this.#stopsModels = false;
      this.isUnconfirmed = true;
    }
  }

  /** @param {string} toolName */
  except(toolName) {
    if (this.#exceptTools.has(toolName) || this.#exceptTools.has("*")) return;
    const fits = this.#exceptTools.size < MAX_EXCEPTED_TOOLS - 1 && toolName.length <= 200;
    this.#exceptTools.add(fits && toolName ? toolName : "*");
    this.isUnconfirmed = true;
  }

  /** What the next batch should tell the hub, if anything. */
  takeConfirmation() {
    if (!this.isUnconfirmed || this.version === undefined) return undefined;
    this.isUnconfirmed = false;
    const kinds = this.#stopsModels ? ["tool", "model"] : ["tool"];
    const enforces = kinds.flatMap((kind) => [`deny_${kind}`, `ask_${kind}`]);
    return { version: this.version, enforces, exceptTools: [...this.#exceptTools] };
  }

  /**
   * The block that decides a call. One that denies beats one that asks.
   * @param {Kind} kind
   * @param {Record<string, string>} call Its value for each matcher.
   */
  find(kind, call) {
    const now = performance.now();
    const covering = this.#held.filter((block) => now < block.endsAt && covers(block, kind, call));
    return covering.find((block) => block.effect !== "ask") ?? covering.at(0);
  }
}

/**
 * @param {Block} block
 * @param {Kind} kind
 * @param {Record<string, string>} call
 */
function covers({ matchers, literal }, kind, call) {
  const other = NAMED_BY[kind === "tool" ? "model" : "tool"];
  if (other in matchers && !(NAMED_BY[kind] in matchers)) return false;
  for (const key in matchers) {
    if (key === other || matchers[key] === call[key]) continue;
    if (!Object.hasOwn(call, key) || literal?.includes(key)) return false;
    if (!fitsWildcards(matchers[key], call[key])) return false;
  }
  return true;
}

/**
 * `*` stands for any text. A regular expression could take for ever over several of them.
 * @param {string} pattern
 * @param {string} text
 */
function fitsWildcards(pattern, text) {
  if (!pattern.includes("*")) return false;
  const [first, ...middle] = pattern.split("*");
  const last = middle.pop() ?? "";
  let at = first.length;
  for (const part of middle) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && at <= text.length - last.length;
}

/**
 * Sends one numbered batch at a time, until it is stored: over a socket, by which the hub notices
 * that this process has died, or else by POST.
 */
class Sender {
  dropped = 0;
  /** The runs that have not ended, by id. @type {Map<string, Run>} */
  runs = new Map();
  #dropsReported = 0;
  #epoch = randomUUID();
  #seq = 0;
  /** Each moves on to the next address, if there are several. */
  #failures = 0;
  /** @type {Entry[]} */
  #queue = [];
  #queuedBytes = 0;
  #isPumping = false;
  #isPolling = false;
  #isPollingBlocks = false;
  /** Whether the hub has stored all that was sent. */
  #isStored = true;
  #hasFlushedAtExit = false;
  /** @type {Socket | null} */
  #socket = null;
  #socketRetryAt = 0;
  /** A batch is due even if it is empty: it shows that this process is back, or confirms blocks. */
  #isBatchDue = false;
  #isReleased = false;
  /** @type {Set<string>} */
  #commandIds = new Set();
  /** @type {Set<() => void>} */
  #onStored = new Set();
  /** @type {Set<string>} */
  #warned = new Set();
  #wake = () => {};
  #inputs = new Inputs();
  /** The model calls that have had their first token. @type {Set<string>} */
  #streaming = new Set();
  #options;

  /** @param {Options} options */
  constructor(options) {
    this.#options = options;
    this.source = options.source ?? `${hostname()}-${process.pid}-${this.#epoch.slice(0, 4)}`;
    this.control = options.control ?? /^(1|true|yes|on)$/i.test(process.env.HUB_CONTROL ?? "");
    this.blocks = new Blocks(this.control);
  }

  /**
   * @param {unknown} event
   * @param {boolean} [isChecked] It starts a call that the blocks have been asked about.
   */
  send(event, isChecked) {
    try {
      if (this.control && !isChecked) this.blocks.noteUnchecked(event);
      this.#inputs.noteLosses(this.dropped + this.#failures);
      // Media never take so much of the buffer that events would be dropped for them.
      const mediaRoom = Math.min(MEDIA_CHARS_AN_EVENT, this.#bufferBytes / 2 - this.#queuedBytes);
      const entry = encode(event, this.#inputs, this.#streaming, mediaRoom);
      this.#queue.push(entry);
      this.#queuedBytes += entry.bytes;
      this.#makeRoom();
    } catch (error) {
      this.dropped += 1;
      this.warn(`an event could not be encoded: ${describe(error)}`);
    }
    this.#isStored = this.#hasFlushedAtExit = false;
    senders.add(this);
    this.#pump(LINGER_MS);
  }

  /** Holds the first calls until the blocks are known, or cannot be learned. */
  async blocksKnown() {
    if (!this.blocks.isAwaited) return;
    this.#wake();
    await this.blocks.first();
  }

  /**
   * @param {number} timeoutMs
   * @returns {Promise<boolean>}
   */
  flush(timeoutMs) {
    if (this.#isStored) return Promise.resolve(true);
    this.#wake();
    return new Promise((resolve) => {
      const finish = (stored = true) => {
        clearTimeout(timer);
        this.#onStored.delete(finish);
        resolve(stored);
      };
      const timer = setTimeout(finish, timeoutMs, false);
      this.#onStored.add(finish);
    });
  }

  async flushAtExit() {
    for (const run of this.runs.values()) run.abandon("The program ended before this run did");
    if (this.#hasFlushedAtExit) return;
    this.#hasFlushedAtExit = true;
    const stored = await this.flush(this.#options.exitTimeoutMs ?? 2000);
    if (!stored) this.warn("exiting with events that the hub has not stored");
  }

  /** The process cannot wait any longer, but what is written now can still arrive. */
  leave() {
    while (this.#socket && this.#queue.length > 0) {
      this.#socket.write(this.#body({ seq: ++this.#seq, entries: this.#take(), dropped: 0 }));
    }
    this.#socket?.sayGoodbye();
  }

  /** Nothing can send through this any more, so its socket closes once all is stored. */
  release() {
    this.#isReleased = true;
    this.#closeIfUnused();
  }

  #closeIfUnused() {
    if (!this.#isStored || this.runs.size > 0) return;
    if (this.#isReleased) this.#socket?.sayGoodbye();
    if (this.#isReleased || !this.#socket) senders.delete(this);
  }

  get #bufferBytes() {
    return this.#options.bufferBytes ?? BUFFER_BYTES;
  }

  /** Frees a quarter at once, so that a full buffer does not cost a pass for every event. */
  #makeRoom() {
    const limit = this.#bufferBytes;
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
    this.warn("the buffer is full, so events are being dropped, tokens first");
  }

  /** @param {number} delayMs */
  async #pump(delayMs) {
    if (this.#isPumping) return;
    this.#isPumping = true;
    await this.#sleep(delayMs);
    while (!this.#isStored || this.#isBatchDue) {
      const dropped = this.dropped - this.#dropsReported;
      this.#dropsReported = this.dropped;
      this.#isBatchDue = false;
      await this.#deliver(this.#take(), dropped, this.blocks.takeConfirmation());
      this.#isStored = this.#queue.length === 0 && this.dropped === this.#dropsReported;
      if (this.#isStored) for (const finish of this.#onStored) finish();
      this.#pollForCommands();
    }
    this.#isPumping = false;
    this.#closeIfUnused();
  }

  /** Removes one batch's worth from the queue. */
  #take() {
    let count = 0;
    let bytes = 0;
    while (count < this.#queue.length && bytes < BATCH_BYTES) bytes += this.#queue[count++].bytes;
    this.#queuedBytes -= bytes;
    return this.#queue.splice(0, count);
  }

  /**
   * A batch keeps its number when it is resent, so the hub applies it once.
   * @param {Entry[]} entries
   * @param {number} dropped
   * @param {object} [blocks] Their confirmation.
   */
  async #deliver(entries, dropped, blocks) {
    const batch = { seq: ++this.#seq, entries, dropped, blocks };
    for (let delay = FIRST_RETRY_MS; ; delay = Math.min(delay * 2, MAX_RETRY_MS)) {
      try {
        const { status, answer } = await this.#transmit(batch);
        if (status === 413) return await this.#deliverInHalves(batch);
        if (typeof answer.accepted === "number") {
          for (const { reason } of answer.rejected ?? []) this.warn(`refused: ${reason}`);
          if (answer.inputMissing || answer.rejected?.length) this.#inputs.forget();
          for (const notice of answer.notices ?? []) this.warn(notice);
          return;
        }
        this.warn(`the hub answered ${status}, will retry: ${answer.error ?? "no reason given"}`);
      } catch (error) {
        this.warn(`cannot reach the hub, will retry: ${describe(error)}`);
      }
      this.#failures += 1;
      if (this.#failures >= this.#urls().length) this.blocks.stopAwaiting();
      // A proxy refuses sockets while its hub is down, which says nothing of what it can do.
      this.#socketRetryAt = 0;
      await this.#sleep(delay * (0.5 + Math.random() / 2));
    }
  }

  /** @param {Batch} batch */
  async #deliverInHalves({ entries, dropped, blocks }) {
    if (blocks && entries.length > 0) await this.#deliver([], 0, blocks);
    if (entries.length > 1) {
      const half = entries.length >> 1;
      await this.#deliver(entries.slice(0, half), dropped);
      await this.#deliver(entries.slice(half), 0);
    } else if (entries[0]?.withoutMedia) {
      const { withoutMedia, ...entry } = entries[0];
      await this.#deliver([{ ...entry, json: withoutMedia }], dropped);
    } else if (entries.length === 1) {
      this.dropped += 1;
      this.#dropsReported -= dropped;
      this.warn("an event was dropped: it is larger than the hub takes");
    }
  }

  /**
   * @param {Batch} batch
   * @returns {Promise<Reply>}
   */
  async #transmit(batch) {
    if (!this.#socket && Date.now() >= this.#socketRetryAt) {
      const opened = await this.#openSocket(() => {
        this.#socket = null;
        this.#inputs.acrossRuns = false;
        this.#inputs.forget();
        this.#isBatchDue = !this.#isReleased || this.runs.size > 0;
        this.#pump(FIRST_RETRY_MS * (1 + Math.random()));
      });
      if (opened instanceof Socket) this.#socket = opened;
      // A refused token says nothing of sockets, so the next batch tries one again.
      else if (opened.status !== 401) this.#socketRetryAt = Date.now() + SOCKET_RETRY_MS;
      this.#inputs.acrossRuns = opened instanceof Socket;
      if (!(opened instanceof Socket) && opened.status === 426) this.warn(NO_UPGRADE);
    }
    this.#pollForBlocks();
    const body = this.#body(batch);
    if (this.#socket) return this.#socket.store(batch.seq, body);
    return exchange(this.#request("POST", "/api/events"), REQUEST_TIMEOUT_MS, body);
  }

  /**
   * In a cluster, it goes to a node that holds the project if it can, and is forwarded if not.
   * @param {() => void} onClose
   */
  async #openSocket(onClose) {
    /** @type {(url: string, query: Record<string, string>, ms: number) => ReturnType<typeof Socket.open>} */
    const open = async (url, query, ms) => {
      const request = this.#request("GET", "/ws/ingest", query, url);
      return Socket.open(request, (frame) => this.#receive(frame), onClose, ms);
    };
    const current = this.#url();
    const first = await open(current, { _direct: "1" }, REQUEST_TIMEOUT_MS);
    if (first instanceof Socket || first.status !== MISDIRECTED) return first;
    // The token must not leave TLS because a hub said so.
    const isSafe = (/** @type {string} */ url) => IS_TLS.test(url) || !IS_TLS.test(current);
    const listed = this.#urls().filter((url) => url !== current);
    const deadline = Date.now() + DETOUR_MS;
    for (const url of [...(first.holders ?? []).filter(isSafe), ...listed]) {
      if (Date.now() > deadline) break;
      const opened = await open(url, { _direct: "1" }, DETOUR_MS / 2).catch(() => null);
      if (opened instanceof Socket) return opened;
    }
    return open(current, {}, REQUEST_TIMEOUT_MS);
  }

  /** @param {Batch} batch */
  #body({ seq, entries, dropped, blocks }) {
    const head = JSON.stringify({ epoch: this.#epoch, seq, sentAtMs: Date.now(), dropped, blocks });
    return `${head.slice(0, -1)},"events":[${mergeTokens(entries).join()}]}`;
  }

  #url() {
    const urls = this.#urls();
    return urls[this.#failures % urls.length];
  }

  #urls() {
    const { url = process.env.HUB_URL } = this.#options;
    return url?.match(/[^,\s]+/g) ?? ["http://127.0.0.1:8700"];
  }

  /**
   * Not fetch, whose sockets would keep the program from exiting while the hub is stalled.
   * @param {string} method
   * @param {string} path
   * @param {Record<string, string>} [query]
   */
  #request(method, path, query, url = this.#url()) {
    const { token = process.env.HUB_TOKEN } = this.#options;
    const base = url.replace(/^ws(s?):/, "http$1:");
    const target = new URL(`${base.includes("://") ? "" : "http://"}${base}`);
    target.pathname = target.pathname.replace(/\/+$/, "") + path;
    for (const [name, value] of Object.entries({ source: this.source, ...query })) {
      target.searchParams.set(name, value);
    }
    const headers = token ? { authorization: `Bearer ${token.trim()}` } : {};
    const transport = target.protocol === "https:" ? https : http;
    const request = transport.request(target, { method, headers });
    return request.on("socket", (socket) => {
      socket.unref();
      // Even so, Node cannot exit while it is connecting.
      const giveUp = () => socket.connecting && request.destroy(new Error("no connection came"));
      if (socket.connecting) setTimeout(giveUp, CONNECT_TIMEOUT_MS).unref();
    });
  }

  /** @param {Record<string, any>} frame */
  #receive(frame) {
    if (frame.type === "rejected") this.warn(`refused: ${frame.reason}`);
    if (frame.type === "rejected" || frame.type === "input_missing") this.#inputs.forget();
    if (frame.type === "notice") this.warn(frame.message);
    if (frame.type === "command" && this.control) this.#obey(/** @type {Command} */ (frame));
    if (frame.type === "hello") this.#takeBlocks(frame.blocks ?? undefined);
    if (frame.type === "blocks") this.#takeBlocks(frame);
  }

  /** @param {Record<string, any>} [set] */
  #takeBlocks(set) {
    if (!this.control) return;
    this.blocks.receive(set);
    if (this.blocks.version === undefined) return;
    this.#isBatchDue = true;
    this.#pump(0);
  }

  /** It goes on between runs, or the first call of the next would miss a new block. */
  async #pollForBlocks() {
    if (this.#isPollingBlocks) return;
    this.#isPollingBlocks = true;
    /** @type {string | undefined} */
    let version;
    while (this.control && !this.#socket && !(this.#isReleased && this.runs.size === 0)) {
      /** @type {Record<string, any>} */
      let set = {};
      try {
        const query = version ? { version, wait: `${POLL_SECONDS}s` } : undefined;
        const request = this.#request("GET", "/api/blocks/held", query);
        set = (await exchange(request, POLL_SECONDS * 1000 + REQUEST_TIMEOUT_MS)).answer;
      } catch {
        // The blocks that are held stay in force.
      }
      // A socket that has opened meanwhile may have brought a later set.
      if (set.version && set.version !== version && !this.#socket) this.#takeBlocks(set);
      version = set.behind ? undefined : set.version;
      if (version) continue;
      this.blocks.stopAwaiting();
      await new Promise((resolve) => setTimeout(resolve, MAX_RETRY_MS / 5).unref());
    }
    this.#isPollingBlocks = false;
  }

  /** The hub repeats a command until it has the result. @param {Command} command */
  #obey(command) {
    const { id: commandId, runId } = command;
    if (this.#commandIds.has(commandId)) return;
    this.#commandIds.add(commandId);
    const [oldest] = this.#commandIds;
    if (this.#commandIds.size > MAX_COMMAND_IDS) this.#commandIds.delete(oldest);
    /** @type {(status: string, reason?: string) => void} */
    const report = (status, reason) =>
      this.send({
        type: "command_result",
        payload: { commandId, status, reason },
        meta: { runId },
      });
    const run = this.runs.get(runId);
    if (run) run.obey(command, report);
    else report("refused", "That run is no longer at work in this process");
  }

  async #pollForCommands() {
    if (this.#isPolling) return;
    this.#isPolling = true;
    while (this.control && !this.#socket && this.runs.size > 0) {
      let commands;
      try {
        const request = this.#request("GET", "/api/commands/pending", { wait: `${POLL_SECONDS}s` });
        ({ commands } = (await exchange(request, POLL_SECONDS * 1000 + REQUEST_TIMEOUT_MS)).answer);
        for (const command of commands) this.#obey(command);
      } catch {
        this.warn("cannot ask the hub for commands, will retry");
      }
      const delay = commands ? FIRST_RETRY_MS : MAX_RETRY_MS / 2;
      await new Promise((resolve) => setTimeout(resolve, delay).unref());
    }
    this.#isPolling = false;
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
  warn(message) {
    if (this.#warned.has(message) || this.#warned.size >= MAX_WARNINGS) return;
    this.#warned.add(message);
    try {
      (this.#options.warn ?? console.warn)(`Livehub: ${message}`);
    } catch {
      // A broken logger must not stop the agent or the sending.
    }
  }
}

/**
 * @param {http.ClientRequest} request
 * @param {number} timeoutMs
 * @param {string} [body]
 * @returns {Promise<Reply>}
 */
function exchange(request, timeoutMs, body) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => request.destroy(new Error("no answer came")), timeoutMs).unref();
    request.on("close", () => clearTimeout(timer)).on("error", reject);
    request.on("response", (response) => {
      let text = "";
      response.setEncoding("utf8");
      response.on("data", (chunk) => {
        text += chunk;
      });
      response.on("error", reject);
      response.on("end", () => resolve({ status: response.statusCode, answer: parse(text) }));
    });
    request.setHeader("content-type", "application/json").end(body);
  });
}

const OPCODES = { text: 1, close: 8, ping: 9, pong: 10 };
const NORMAL_CLOSURE = 1000;
const MESSAGE_TOO_BIG = 1009;
/** What a POST of too large a batch gets. */
const TOO_BIG = { status: 413, answer: {} };

/**
 * As much of a WebSocket client (RFC 6455) as ingest needs. Node 22's own would not do either:
 * it keeps the process running.
 */
class Socket {
  #stream;
  #onFrame;
  #unread = Buffer.alloc(0);
  /** @type {Buffer[]} */
  #fragments = [];
  #maxBytes = Number.POSITIVE_INFINITY;
  /** The batch that awaits its ack. @type {{seq: number, settle: (reply: Reply | Error) => void} | null} */
  #pending = null;

  /**
   * Gives the status, if any, with which a socket was refused. Throws if nothing can be reached.
   * @param {http.ClientRequest} request
   * @param {(frame: Record<string, any>) => void} onFrame
   * @param {() => void} onClose
   * @param {number} timeoutMs
   * @returns {Promise<Socket | {status?: number, holders?: string[]}>}
   */
  static open(request, onFrame, onClose, timeoutMs) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => request.destroy(), timeoutMs).unref();
      request.on("close", () => clearTimeout(timer));
      request.on("response", (response) => {
        const holders = String(response.headers["livehub-holders"] ?? "").match(/\S+/g) ?? [];
        resolve({ status: response.statusCode, holders });
        request.destroy();
      });
      request.on("error", (error) => {
        const wasDropped = /** @type {NodeJS.ErrnoException} */ (error).code === "ECONNRESET";
        wasDropped ? resolve({}) : reject(error);
      });
      request.on("upgrade", (_, stream, head) => {
        clearTimeout(timer);
        resolve(new Socket(stream.on("close", onClose), head, onFrame));
      });
      request.setHeader("connection", "Upgrade").setHeader("upgrade", "websocket");
      request.setHeader("sec-websocket-key", randomBytes(16).toString("base64"));
      request.setHeader("sec-websocket-version", "13").end();
    });
  }

  /**
   * @param {import("node:net").Socket} stream
   * @param {Buffer} head What came with the handshake.
   * @param {(frame: Record<string, any>) => void} onFrame
   */
  constructor(stream, head, onFrame) {
    this.#stream = stream.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS).setTimeout(0).unref();
    this.#onFrame = onFrame;
    stream.on("data", (data) => this.#read(data));
    stream.on("error", (error) => this.#pending?.settle(error));
    stream.on("end", () => stream.destroy());
    stream.on("close", () => this.#pending?.settle(new Error("the connection closed")));
    this.#read(head);
  }

  /**
   * Sends a batch, and answers as a POST of it would.
   * @param {number} seq
   * @param {string} body
   * @returns {Promise<Reply>}
   */
  store(seq, body) {
    if (Buffer.byteLength(body) > this.#maxBytes) return Promise.resolve(TOO_BIG);
    return new Promise((resolve, reject) => {
      // After the event loop was blocked, the ack may be unread: reading comes before immediates.
      const giveUp = () =>
        this.#pending?.seq === seq && this.#stream.destroy(new Error("no answer came"));
      const timer = setTimeout(() => setImmediate(giveUp), REQUEST_TIMEOUT_MS).unref();
      this.#pending = {
        seq,
        settle: (reply) => {
          clearTimeout(timer);
          this.#pending = null;
          reply instanceof Error ? reject(reply) : resolve(reply);
        },
      };
      this.write(body);
    });
  }

  /**
   * @param {string | Buffer} data
   * @param {number} [opcode]
   */
  write(data, opcode = OPCODES.text) {
    const payload = Buffer.from(data);
    const { length } = payload;
    const size = Buffer.alloc(length < 126 ? 0 : length < 65_536 ? 2 : 8);
    if (size.length === 2) size.writeUInt16BE(length);
    if (size.length === 8) size.writeBigUInt64BE(BigInt(length));
    const sizeCode = { 2: 126, 8: 127 }[size.length] ?? length;
    const mask = randomBytes(4);
    for (let at = 0; at < length; at++) payload[at] ^= mask[at & 3];
    this.#stream.write(
      Buffer.concat([Buffer.of(0x80 | opcode, 0x80 | sizeCode), size, mask, payload]),
    );
  }

  /** Tells the hub that this source has left for good, so that it need not wait for it. */
  sayGoodbye() {
    this.write(Buffer.of(NORMAL_CLOSURE >> 8, NORMAL_CLOSURE & 0xff), OPCODES.close);
  }

  /** @param {Buffer} data */
  #read(data) {
    this.#unread = Buffer.concat([this.#unread, data]);
    for (let bytes = this.#unread; bytes.length >= 2; bytes = this.#unread) {
      let length = bytes[1] & 0x7f;
      const start = { 126: 4, 127: 10 }[length] ?? 2;
      if (bytes.length < start) return;
      if (start === 4) length = bytes.readUInt16BE(2);
      if (start === 10) length = Number(bytes.readBigUInt64BE(2));
      if (bytes.length < start + length) return;
      this.#unread = bytes.subarray(start + length);
      this.#handle(bytes[0] & 0x0f, bytes[0] >= 0x80, bytes.subarray(start, start + length));
    }
  }

  /**
   * @param {number} opcode
   * @param {boolean} isFinal
   * @param {Buffer} payload
   */
  #handle(opcode, isFinal, payload) {
    if (opcode === OPCODES.ping) this.write(payload, OPCODES.pong);
    if (opcode === OPCODES.close) {
      const isTooBig = payload.length >= 2 && payload.readUInt16BE() === MESSAGE_TOO_BIG;
      const pending = this.#pending;
      this.#pending = null;
      this.#stream.destroy().once("close", () => {
        pending?.settle(isTooBig ? TOO_BIG : new Error("the hub closed the socket"));
      });
    }
    if (opcode >= OPCODES.close) return;
    this.#fragments.push(payload);
    if (!isFinal) return;
    const frame = parse(Buffer.concat(this.#fragments.splice(0)).toString());
    if (frame.type === "hello") {
      this.#maxBytes = frame.limits?.frameBytes ?? this.#maxBytes;
    }
    if (frame.type === "ack" && this.#pending && frame.seq >= this.#pending.seq) {
      this.#pending.settle({ answer: { accepted: 0 } });
    }
    this.#onFrame(frame);
  }
}

/**
 * Leaves out of a model's input what the hub has from an earlier call of the conversation.
 * @typedef {{id: string, parts: Map<string, string>, messages: string[]}} Digests
 */
class Inputs {
  /** The latest first, since parallel branches each need their own. @type {Map<string, Digests[]>} */
  #sent = new Map();
  #losses = 0;
  /** Only over a socket can the hub say in time that an earlier run is being deleted. */
  acrossRuns = false;

  /** An earlier input may not have been stored, so the next ones go whole. */
  forget() {
    this.#sent.clear();
  }

  /** @param {number} losses How many events and attempts have been lost so far. */
  noteLosses(losses) {
    if (losses !== this.#losses) this.forget();
    this.#losses = losses;
  }

  /**
   * @param {Record<string, any>} input Plain JSON, which this takes apart.
   * @param {Record<string, any>} meta
   */
  compact(input, { agent, sessionId, runId }) {
    const messages = Array.isArray(input.messages) ? input.messages : [];
    const parts = Object.entries(input).filter(([, part]) => part !== messages);
    /** @type {Digests} */
    const next = {
      id: randomBytes(12).toString("base64url"),
      parts: new Map(parts.map(([name, part]) => [name, digest(part)])),
      messages: messages.map(digest),
    };
    const key = JSON.stringify(sessionId && this.acrossRuns ? [agent, sessionId] : runId);
    const earlier = this.#sent.get(key) ?? [];
    this.#sent.delete(key);
    this.#sent.set(key, [next, ...earlier].slice(0, INPUTS_A_CONVERSATION));
    const [oldest] = this.#sent.keys();
    if (this.#sent.size > MAX_CONVERSATIONS) this.#sent.delete(oldest);
    const wanted = new Set(next.messages);
    const overlap = (/** @type {Digests} */ sent) =>
      sent.messages.filter((one) => wanted.has(one)).length;
    const [base] = earlier.toSorted((a, b) => overlap(b) - overlap(a));
    if (!base) return { input, inputRef: { id: next.id } };
    const same = [...next.parts.keys()].filter(
      (name) => base.parts.get(name) === next.parts.get(name),
    );
    for (const name of same) delete input[name];
    const firstPlaces = new Map(
      base.messages.map((one, place) => /** @type {const} */ ([one, place])).reverse(),
    );
    /** @type {number[][]} */
    const ranges = [];
    const fresh = messages.filter((_, at) => {
      const [start, from, count] = ranges.at(-1) ?? [];
      const place = firstPlaces.get(next.messages[at]);
      const goesOn = start + count === at && base.messages[from + count] === next.messages[at];
      if (goesOn) ranges[ranges.length - 1][2]++;
      else if (place !== undefined) ranges.push([at, place, 1]);
      return place === undefined;
    });
    if (messages.length > 0) input.messages = fresh;
    return { input, inputRef: { id: next.id, base: base.id, parts: same, ranges } };
  }
}

/** @param {unknown} value */
const digest = (value) =>
  createHash("sha256").update(JSON.stringify(value)).digest("base64").slice(0, 22);

/**
 * Each message has its own allowance. Of too long a conversation, the latest messages stay.
 * @param {Record<string, any>} input
 * @param {Media[]} media
 */
function copyInput({ messages, ...parts }, media) {
  const copy = fields(Array.isArray(messages) ? parts : { messages, ...parts });
  for (const name of Object.keys(copy)) if (copy[name] == null) delete copy[name];
  if (!Array.isArray(messages)) return copy;
  /** @type {unknown[]} */
  const kept = [];
  for (let room = INPUT_CHARS; kept.length < messages.length; ) {
    const left = messages.length - kept.length;
    if (room <= 0 || kept.length === MAX_MESSAGES - 1) {
      kept.push({ role: "cut", content: `[cut: ${left} messages]` });
      break;
    }
    const allowance = { chars: EVENT_CHARS, media };
    kept.push(member(messages, left - 1, [messages], allowance) ?? null);
    room -= EVENT_CHARS - allowance.chars;
  }
  return { ...copy, messages: kept.reverse() };
}

/**
 * A batch's events as JSON, with each call's tokens merged. A token never passes another event of
 * its run. Merged tokens have the time of the last, from which the hub counts a stall.
 * @typedef {{first: any, last: any, json: string, content: string, count: number}} Merged
 * @param {Entry[]} entries
 */
function mergeTokens(entries) {
  /** @type {(string | Merged)[]} */
  const events = [];
  /** What can take more tokens, by run and call. @type {Map<string, Map<string, Merged>>} */
  const open = new Map();
  for (const { json, run, call } of entries) {
    if (call === undefined) {
      events.push(json);
      // The hub gives agentfootprint's events of this name to whichever run is the latest.
      if (run === "consumer-scope") open.clear();
      else open.delete(run);
      continue;
    }
    const token = JSON.parse(json);
    const calls = open.get(run) ?? new Map();
    let merged = calls.get(call);
    if (!merged || !canJoin(merged, token)) {
      merged = { first: token, json, content: "", count: 0 };
      events.push(merged);
      open.set(run, calls.set(call, merged));
    }
    merged.last = token;
    merged.content += token.payload.content;
    merged.count += 1;
  }
  return events.map((event) => {
    if (typeof event === "string") return event;
    const { last, json, content, count } = event;
    if (count === 1) return json;
    return JSON.stringify({ ...last, payload: { ...last.payload, content, count } });
  });
}

/**
 * @param {Merged} merged
 * @param {any} token
 */
function canJoin({ first, content }, { payload, meta }) {
  const joined = content + payload.content;
  return (
    payload.thinking === first.payload.thinking &&
    Buffer.byteLength(joined) <= MAX_MERGED_BYTES &&
    meta.wallClockMs - first.meta.wallClockMs <= MAX_MERGED_MS
  );
}

/**
 * The key of the call with whose other tokens this event can be merged, if any. A call's first
 * token is not merged, so that the hub has its time.
 * @param {{type: string, payload: any, meta: any}} event
 * @param {Set<string>} streaming The calls that have had their first token, which this updates.
 */
function mergeKey({ type, payload, meta }, streaming) {
  const isToken = MERGEABLE_TYPE.test(type);
  if (!isToken && !MODEL_CALL_TYPE.test(type)) return undefined;
  const { runId, source, branch, subflowPath, runtimeStageId } = meta;
  const call = [runId, source, branch, subflowPath, runtimeStageId].join("\0");
  if (!isToken) {
    streaming.delete(call);
  } else if (!streaming.has(call)) {
    if (streaming.size >= MAX_STREAMING_CALLS) streaming.clear();
    streaming.add(call);
  } else if (typeof payload?.content === "string" && payload.count == null) {
    return call;
  }
  return undefined;
}

/**
 * @param {any} event
 * @param {Inputs} inputs
 * @param {Set<string>} streaming
 * @param {number} mediaRoom How much base64 it may carry.
 * @returns {Entry}
 */
function encode(event, inputs, streaming, mediaRoom) {
  const { type, payload } = event;
  const meta = { wallClockMs: Date.now(), ...fields(event.meta) };
  const input = type === "llm_start" && !payload?.inputRef && payload?.input;
  /** @type {Media[]} */
  const media = [];
  // Someone who approves a call must see its arguments as they are.
  const takesMedia = TYPE_WITH_MEDIA.test(type) && !payload?.guarded && !payload?.pending;
  const copy =
    input?.constructor === Object
      ? {
          ...fields({ ...payload, input: undefined }),
          ...inputs.compact(copyInput(input, media), meta),
        }
      : fields(payload, takesMedia ? media : undefined);
  const copied = { type, payload: copy, meta };
  const withoutMedia = JSON.stringify(copied);
  const hasMedia = Media.include(media, mediaRoom);
  const json = hasMedia ? JSON.stringify(copied) : withoutMedia;
  return {
    json,
    withoutMedia: hasMedia ? withoutMedia : undefined,
    bytes: Buffer.byteLength(json),
    isToken: TOKEN_TYPE.test(type),
    run: String(meta.runId),
    call: mergeKey(copied, streaming),
  };
}

/**
 * Each field has its own allowance, so that a huge result cannot crowd out a call's id.
 * @param {any} object
 * @param {Media[]} [media]
 * @returns {any}
 */
function fields(object, media) {
  if (typeof object !== "object" || object === null || Array.isArray(object)) {
    return plain(object, [], { chars: EVENT_CHARS });
  }
  const copy = (/** @type {string} */ key) =>
    member(object, key, [object], { chars: EVENT_CHARS, media });
  return Object.fromEntries(Object.keys(object).map((key) => [key, copy(key)]));
}

/**
 * @param {any} holder
 * @param {string | number} key
 * @param {object[]} ancestors
 * @param {Allowance} allowance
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
 * @param {Allowance} allowance
 * @returns {unknown}
 */
function plain(value, ancestors, allowance) {
  allowance.chars -= 8;
  const media = allowance.media && Media.of(value);
  if (media) {
    allowance.media?.push(media);
    allowance.chars -= 100;
    return media;
  }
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
  if (value instanceof RegExp || value instanceof URLSearchParams) {
    return plain(String(value), ancestors, allowance);
  }
  if (value instanceof Error) return plain(describe(value), ancestors, allowance);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
    // Unlike media, text can be masked and searched.
    const bytes = allowance.media && bytesOf(value);
    return bytes ? plain(bytes.toString(), ancestors, allowance) : `[${value.byteLength} bytes]`;
  }
  const inside = [...ancestors, value];
  if (typeof value.toJSON === "function") return plain(value.toJSON(), inside, allowance);
  if (value instanceof Map) {
    // Keys that are not text would collide as the names of an object.
    const hasNames = [...value.keys()].every((key) => typeof key === "string");
    return plain(hasNames ? Object.fromEntries(value) : [...value], inside, allowance);
  }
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

/** Binary content. In JSON it is a media part that only describes it, until it is included. */
class Media {
  #part;
  #asText;
  #isIncluded = false;

  /**
   * @param {Buffer} bytes
   * @param {() => string} asText Gives it in a form that the hub knows.
   * @param {string} [mediaType]
   */
  constructor(bytes, asText, mediaType) {
    const isKept = bytes.length <= MAX_MEDIA_BYTES;
    this.#asText = asText;
    this.#part = {
      type: "media",
      mediaType: mediaType || "application/octet-stream",
      bytes: bytes.length,
      // The hub gives the same id, so it may already have what is not included.
      id: isKept ? createHash("sha256").update(bytes).digest("hex").slice(0, 32) : null,
    };
  }

  /** Nothing, unless the value is binary or long base64. @param {unknown} value */
  static of(value) {
    if (typeof value === "string") {
      if (value.length < MIN_MEDIA_CHARS) return undefined;
      const [prefix = "", mediaType] = DATA_URL.exec(value) ?? [];
      const text = value.slice(prefix.length);
      const hasBothCases = /[a-z]/.test(text) && /[A-Z]/.test(text);
      if (/[^\w+/=-]/.test(text) || !(prefix || hasBothCases)) return undefined;
      return new Media(Buffer.from(text, "base64"), () => value, mediaType);
    }
    const bytes = bytesOf(value);
    if (!bytes || (bytes.length <= MAX_MEDIA_BYTES && isUtf8(bytes))) return undefined;
    return new Media(bytes, () => `data:;base64,${bytes.toString("base64")}`);
  }

  /**
   * Includes as many as fit, in order, and says whether any did.
   * @param {Media[]} all
   * @param {number} room
   */
  static include(all, room) {
    let left = room;
    for (const media of all) {
      const chars = (media.#part.bytes * 4) / 3;
      media.#isIncluded = media.#part.id !== null && chars <= left;
      if (media.#isIncluded) left -= chars;
    }
    return left < room;
  }

  toJSON() {
    return this.#isIncluded ? this.#asText() : this.#part;
  }
}

/** A view of a value's bytes, if it is a buffer large enough to be a file. @param {unknown} value */
function bytesOf(value) {
  const view = value instanceof ArrayBuffer ? new Uint8Array(value) : value;
  if (!(view instanceof Uint8Array) || view.length < MIN_MEDIA_BYTES) return undefined;
  return Buffer.from(view.buffer, view.byteOffset, view.length);
}

/** @param {unknown} error */
function describe(error) {
  if (error instanceof Error) return `${error.name}: ${error.message}`;
  const message = typeof error === "string" ? error : /** @type {any} */ (error)?.message;
  return (typeof message === "string" && message) || "an error";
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
