/**
 * Reports the Vercel AI SDK's calls (versions 6 and 7) to a Livehub hub. Needs livehub.mjs beside it.
 *
 *     import * as ai from "ai";
 *     import { watch } from "./livehub-ai.mjs";
 *     const { generateText, streamText, ToolLoopAgent } = watch(ai);
 *
 * Each call is a run. Its model and its tools are wrapped, since the SDK's telemetry sees no
 * tokens, ends a model call only after its tools, and cannot hold or stop anything.
 */

import { connect } from "./livehub.mjs";

/**
 * @typedef {import("./livehub.mjs").Connection} Connection
 * @typedef {import("./livehub.mjs").Run} Run
 * @typedef {Record<string, any>} Settings What the SDK's functions take.
 *
 * @typedef {object} Options One call may set these too, as its `livehub` setting.
 * @property {Connection} [hub] By default one that `HUB_URL` and `HUB_TOKEN` configure.
 * @property {string} [agent] By default the call's `functionId`, or the agent's `id`.
 * @property {string} [sessionId]
 * @property {Record<string, string | number>} [labels]
 * @property {boolean} [approveInHub] Tools with `needsApproval` ask the hub, not the application.
 * @property {number} [approvalTimeoutMs] By default 10 minutes, after which the call is denied.
 */

const PROGRESS_EVERY_MS = 500;
/** A stream with nothing at work, of which nothing is read for this long, has lost its reader. */
const UNREAD_MS = 30_000;
const MAX_WAITING_APPROVALS = 10_000;
const MAX_LABELS = 64;
/** A server on this machine is taken for a proxy of the vendor. */
const VENDOR_OR_ITS_PROXY = /(^|\.)(openai\.com|anthropic\.com|localhost)$|^127\.[\d.]+$|^\[::1]$/;
const TOOLS_WITH_FEES = /file_search|code_interpreter|image_generation/;
const ANY_REGION = ["global", "not_available"];
const INPUT_FIELDS = ["userPrompt", "input", "args"];
const OUTPUT_FIELDS = ["content", "finalContent", "result", "toolCalls"];
const PARAMETERS = `maxOutputTokens temperature topP topK presencePenalty frequencyPenalty
  stopSequences seed toolChoice responseFormat reasoning providerOptions`.split(/\s+/);

/** The run that waits for each approval that the application was asked for. @type {Map<string, string>} */
const waitingRuns = new Map();

/**
 * The SDK, with its `generate…` and `stream…` functions and its agent reporting to the hub.
 * @template {Record<string, any>} SDK
 * @param {SDK} ai
 * @param {Options} [options]
 * @returns {SDK}
 */
export function watch(ai, options = {}) {
  const defaults = { ...options, hub: options.hub ?? connect() };

  /** @type {(settings: Settings, start: (call: Call) => Promise<any>) => Promise<any>} */
  const generate = (settings, start) =>
    Call.perform(ai, defaults, settings, async (call) => {
      const result = await start(call);
      for (const step of result.steps ?? []) for (const part of step.content) call.note(part);
      call.run.output = "steps" in result ? result.text : JSON.stringify(result.object);
      return result;
    });

  /** The caller gets the stream at once; the run lasts until it ends.
   * @type {(settings: Settings, start: (call: Call) => any) => any} */
  const stream = (settings, start) => {
    /** @type {{result?: unknown, error?: unknown}} */
    const started = {};
    Call.perform(ai, defaults, settings, async (call) => {
      try {
        started.result = start(call);
      } catch (error) {
        started.error = error;
        throw error;
      }
      await Promise.all([started.result, call.streamEnded]);
    }).catch(() => {}); // The stream itself gives the caller its error.
    if ("error" in started) throw started.error;
    return started.result;
  };

  class ToolLoopAgent extends ai.ToolLoopAgent {
    #settings;

    /** @param {Settings} settings */
    constructor(settings) {
      super(settings);
      this.#settings = settings;
    }

    /** @param {Settings} settings */
    generate(settings) {
      const all = { ...this.#settings, ...settings };
      return generate(all, (call) => this.#agentFor(call).generate(call.withSignal(settings)));
    }

    /** @param {Settings} settings */
    stream(settings) {
      const all = { ...this.#settings, ...settings };
      return stream(all, (call) =>
        this.#agentFor(call).stream(call.withSignal(call.withTransform(all, settings))),
      );
    }

    /** `prepareCall` may choose the model and the tools, so they are wrapped after it.
     * @param {Call} call */
    #agentFor(call) {
      const { prepareCall } = this.#settings;
      return new ai.ToolLoopAgent({
        ...this.#settings,
        prepareCall: async (/** @type {Settings} */ settings) =>
          call.wrap((await prepareCall?.(settings)) ?? settings),
      });
    }
  }

  return {
    ...ai,
    ToolLoopAgent,
    generateText: (/** @type {Settings} */ settings) =>
      generate(settings, (call) => ai.generateText(call.wrap(settings))),
    generateObject: (/** @type {Settings} */ settings) =>
      generate(settings, (call) => ai.generateObject(call.wrap(settings))),
    streamText: (/** @type {Settings} */ settings) =>
      stream(settings, (call) => ai.streamText(call.wrap(call.withTransform(settings, settings)))),
    streamObject: (/** @type {Settings} */ settings) =>
      stream(settings, (call) => ai.streamObject(call.wrap(call.withCallbacks(settings)))),
  };
}

/** One call of the SDK, which is one run. */
class Call {
  #ai;
  #options;
  #modelCalls = 0;
  #atWork = 0;
  /** The tool calls that the hub has been told of. @type {Set<string>} */
  #reported = new Set();
  /** Those whose start was reported by the run that this one continues. @type {Set<string>} */
  #leftOpen = new Set();
  /** @type {(failure?: {error: unknown}) => void} */
  #endStream = () => {};

  /**
   * @param {Record<string, any>} ai
   * @param {Options & {hub: Connection}} defaults
   * @param {Settings} settings
   * @param {(call: Call) => Promise<unknown>} work
   */
  static perform(ai, defaults, settings, work) {
    const telemetry = settings.telemetry ?? settings.experimental_telemetry ?? {};
    const metadata = { ...telemetry.metadata };
    for (const [name, isIncluded] of Object.entries(telemetry.includeRuntimeContext ?? {})) {
      if (isIncluded) metadata[name] = settings.runtimeContext?.[name];
    }
    const own = settings.livehub ?? {};
    const options = { ...defaults, ...own };
    const messages = settings.messages ?? settings.prompt;
    const answers = approvalAnswers(messages);
    const sessionId = options.sessionId ?? metadata.sessionId ?? metadata.threadId;
    const waiting = answers.map(({ approvalId }) => waitingRuns.get(approvalId)).find(Boolean);
    // Another process may have asked. `*` is the latest run that waits in the session.
    const resumesRunId = waiting ?? (answers.length > 0 && sessionId ? "*" : undefined);
    const run = {
      agent: own.agent ?? telemetry.functionId ?? settings.id ?? defaults.agent,
      sessionId,
      resumesRunId,
      prompt: telemetry.recordInputs === false ? undefined : promptOf(messages),
      labels: labelsOf({ ...defaults.labels, ...metadata, ...own.labels }),
      signal: settings.abortSignal,
    };
    return options.hub.run(run, (/** @type {Run} */ run) => {
      leaveOutUnrecorded(run, telemetry);
      const call = new Call(ai, options, run);
      for (const answer of answers) call.#noteAnswer(answer, Boolean(resumesRunId));
      return work(call);
    });
  }

  /**
   * @param {Record<string, any>} ai
   * @param {Options} options
   * @param {Run} run
   */
  constructor(ai, options, run) {
    this.#ai = ai;
    this.#options = options;
    this.run = run;
    /** @type {Promise<void>} */
    this.streamEnded = new Promise((resolve, reject) => {
      this.#endStream = (failure) => (failure ? reject(failure.error) : resolve());
    });
    this.streamEnded.catch(() => {});
  }

  /** @param {Settings} settings */
  wrap({ livehub: _, ...settings }) {
    const { model, tools, prepareStep = settings.experimental_prepareStep } = settings;
    /** @type {Settings} */
    const wrapped = { ...this.withSignal(settings), model: this.#wrapModel(model) };
    if (tools) {
      const entries = Object.entries(tools).map(([name, tool]) => [
        name,
        this.#wrapTool(name, tool),
      ]);
      wrapped.tools = Object.fromEntries(entries);
    }
    if (prepareStep) {
      wrapped.prepareStep = async (/** @type {Settings} */ step) => {
        const changes = await prepareStep({
          ...step,
          model: unwrapped.get(step.model) ?? step.model,
        });
        return changes?.model ? { ...changes, model: this.#wrapModel(changes.model) } : changes;
      };
    }
    return wrapped;
  }

  /** @param {Settings} settings */
  withSignal(settings) {
    return { ...settings, abortSignal: this.run.signal };
  }

  /**
   * Adds a last transform, which sees the stream end however it ends.
   * @param {Settings} given Where the caller's own transforms are.
   * @param {Settings} settings
   */
  withTransform(given, settings) {
    const transforms = [given.experimental_transform ?? [], () => this.#transform()].flat();
    return { ...settings, experimental_transform: transforms };
  }

  /** `streamObject` takes no transform. @param {Settings} settings */
  withCallbacks(settings) {
    const { onFinish, onError = (/** @type {any} */ { error }) => console.error(error) } = settings;
    return {
      ...settings,
      onError: (/** @type {{error: unknown}} */ event) => {
        this.#endStream(event);
        return onError(event);
      },
      onFinish: (/** @type {{error: unknown, object: unknown}} */ event) => {
        this.run.output = JSON.stringify(event.object);
        this.#endStream(event.error ? event : undefined);
        return onFinish?.(event);
      },
    };
  }

  #transform() {
    const { readable, writable } = new TransformStream();
    /** @type {{error: unknown} | undefined} */
    let failure;
    let isAwaited = false;
    const unread = setTimeout(() => {
      if (isAwaited || this.#atWork > 0) unread.refresh();
      else this.#endStream({ error: new DOMException("Nothing reads its stream", "AbortError") });
    }, UNREAD_MS).unref();
    const reader = readable.getReader();
    /** @param {{error: unknown}} [failure] */
    const end = (failure) => {
      clearTimeout(unread);
      this.#endStream(failure);
    };
    /** @param {ReadableStreamDefaultController} controller */
    const pull = async (controller) => {
      isAwaited = true;
      const { done, value: part } = await reader.read().catch((error) => {
        end({ error });
        throw error;
      });
      isAwaited = false;
      if (done) {
        end(failure);
        return controller.close();
      }
      unread.refresh();
      // A step that starts after an error is a retry, and may succeed.
      if (part.type === "start-step") [failure, this.run.output] = [undefined, ""];
      if (part.type === "text-delta") this.run.output += part.text;
      if (part.type === "error") failure = part;
      if (part.type === "abort") failure = { error: new DOMException(part.reason, "AbortError") };
      this.note(part);
      controller.enqueue(part);
    };
    /** @param {unknown} reason */
    const cancel = (reason) => {
      end({ error: new DOMException("Its stream was cancelled", "AbortError") });
      return reader.cancel(reason);
    };
    return { writable, readable: new ReadableStream({ pull, cancel }) };
  }

  /** Reports the tool calls that never reach their tool. @param {Record<string, any>} part */
  note(part) {
    const { toolCallId, toolName, input: args } = part.toolCall ?? part;
    if (part.type === "tool-approval-request" && !part.isAutomatic) {
      const waitId = part.approvalId;
      this.run.showUnstarted({ toolCallId, toolName, args });
      const reason = `Approve ${toolName}?`;
      this.run.send("wait_start", { waitId, toolCallId, reason, answerable: false });
      this.run.leaveWaiting();
      waitingRuns.set(waitId, this.run.id);
      const [oldest] = waitingRuns.keys();
      if (waitingRuns.size > MAX_WAITING_APPROVALS) waitingRuns.delete(oldest);
      return;
    }
    const denied = part.type === "tool-approval-response" && !part.approved;
    if ((denied || part.type === "tool-error") && !this.#reported.has(toolCallId)) {
      this.#reported.add(toolCallId);
      const error = denied ? (part.reason ?? "Denied") : messageOf(part.error);
      this.run.showUnstarted({ toolCallId, toolName, args });
      this.run.send("tool_end", { toolCallId, error, denied });
    }
  }

  /**
   * @param {Record<string, any>} answer The application's answer to a request for approval.
   * @param {boolean} isOpen Whether this run continues the one that asked.
   */
  #noteAnswer({ approvalId, approved, reason, toolCallId, toolName, input }, isOpen) {
    waitingRuns.delete(approvalId);
    this.#reported.add(toolCallId);
    if (isOpen) {
      this.#leftOpen.add(toolCallId);
      const answer = approved ? "approved" : "denied";
      this.run.send("wait_end", { waitId: approvalId, toolCallId, answer });
    } else if (!approved) {
      this.run.showUnstarted({ toolCallId, toolName, args: input });
    }
    if (!approved)
      this.run.send("tool_end", { toolCallId, error: reason ?? "Denied", denied: true });
  }

  /**
   * @param {string} name
   * @param {Record<string, any>} tool
   */
  #wrapTool(name, tool) {
    if (typeof tool?.execute !== "function") {
      // The provider or the application runs it. An MCP server's tools have names of their own.
      this.run.cannotBlock(String(tool?.id).endsWith(".mcp") ? "*" : name);
      return tool;
    }
    const { approveInHub, approvalTimeoutMs: timeoutMs } = this.#options;
    const asksInHub = approveInHub && tool.needsApproval;
    /** @type {(input: unknown, context: Record<string, any>) => unknown} */
    const execute = (input, context) => {
      const { toolCallId } = context;
      const isOpen = this.#leftOpen.delete(toolCallId);
      this.#reported.add(toolCallId);
      // A tool may yield results as it goes, and the SDK must then be given something to iterate.
      let yields = tool.execute[Symbol.toStringTag] === "AsyncGeneratorFunction";
      /** @type {ReadableStreamDefaultController} */
      let results;
      const yielded = new ReadableStream({
        start: (controller) => {
          results = controller;
        },
      });
      const work = async (/** @type {AbortSignal} */ signal) => {
        const abortSignal = AbortSignal.any([signal, context.abortSignal ?? signal]);
        let result = tool.execute(input, { ...context, abortSignal });
        if (typeof result?.[Symbol.asyncIterator] !== "function") return result;
        yields = true;
        const iterable = result;
        result = undefined;
        for await (result of iterable) {
          signal.throwIfAborted();
          results.enqueue(result);
          this.run.send("tool_progress", { toolCallId });
        }
        return result;
      };
      this.#atWork += 1;
      const start = (/** @type {boolean} */ needsApproval) =>
        this.run.tool(name, input, work, { toolCallId, timeoutMs, isOpen, needsApproval });
      // It is judged here, on the very input that runs. An id would not do, as models repeat them.
      const call = asksInHub ? needsApproval(tool, input, context).then(start) : start(false);
      const done = call.finally(() => this.#atWork--);
      if (!yields) return done;
      done.then(
        () => results.close(),
        (error) => results.error(error),
      );
      return yielded;
    };
    return { ...tool, execute, ...(asksInHub && { needsApproval: false }) };
  }

  /** @param {any} given A model, or its name with the default provider. */
  #wrapModel(given) {
    const provider = /** @type {any} */ (globalThis).AI_SDK_DEFAULT_PROVIDER ?? this.#ai.gateway;
    const model = typeof given === "string" ? provider.languageModel(given) : given;
    if (!model) return model;
    /** @param {"doGenerate" | "doStream"} method */
    const reported = (method) => async (/** @type {Settings} */ parameters) => {
      await this.run.checkpoint({
        model: model.modelId,
        timeoutMs: this.#options.approvalTimeoutMs,
      });
      this.#atWork += 1;
      const call = new ModelCall(
        this.run,
        model,
        parameters,
        ++this.#modelCalls,
        () => this.#atWork--,
      );
      try {
        const result = await model[method](parameters);
        if (method === "doStream") return { ...result, stream: call.follow(result.stream) };
        call.take(result);
        return result;
      } catch (error) {
        call.fail(error);
        throw error;
      }
    };
    const methods = { doGenerate: reported("doGenerate"), doStream: reported("doStream") };
    const wrapped = new Proxy(model, {
      get: (_, key) => (key === "doGenerate" || key === "doStream" ? methods[key] : model[key]),
    });
    unwrapped.set(wrapped, model);
    return wrapped;
  }
}

/**
 * A call needs approval unless its tool's function says that it does not.
 * @param {Record<string, any>} tool
 * @param {unknown} input
 * @param {Record<string, any>} context
 */
async function needsApproval(tool, input, context) {
  try {
    const isFunction = typeof tool.needsApproval === "function";
    return !isFunction || Boolean(await tool.needsApproval(input, context));
  } catch (error) {
    console.warn("Livehub: needsApproval failed, so the call needs approval.", error);
    return true;
  }
}

/** What `prepareStep` is shown, so that a model which it hands back is wrapped only once. */
const unwrapped = new WeakMap();

/** One request to a model. Each retry is another. */
class ModelCall {
  #run;
  #meta;
  #onEnd;
  /** @type {Record<string, any>[]} */
  #tools;
  #modelId;
  #hasEnded = false;
  #progressAt = 0;
  /** @type {Record<string, any> & {toolCalls: object[]}} */
  #result = { toolCalls: [] };
  /** The results of the tools that the provider ran. @type {Record<string, any>[]} */
  #hosted = [];

  /**
   * @param {Run} run
   * @param {Record<string, any>} model
   * @param {Settings} request
   * @param {number} iteration
   * @param {() => void} onEnd
   */
  constructor(run, model, request, iteration, onEnd) {
    this.#run = run;
    this.#meta = { runtimeStageId: String(iteration) };
    this.#onEnd = onEnd;
    this.#modelId = String(model.modelId);
    this.#tools = request.tools ?? [];
    this.#send("llm_start", {
      model: model.modelId,
      provider: providerOf(model),
      iteration,
      input: inputOf(request),
    });
  }

  /** @param {Record<string, any>} response A whole one, not streamed. */
  take({ content = [], response, ...ending }) {
    const texts = content.filter((/** @type {any} */ part) => part.type === "text");
    this.#result.content = texts.map((/** @type {any} */ part) => part.text).join("");
    for (const part of content) {
      if (part.type === "reasoning") this.#note({ type: "reasoning-delta", delta: part.text });
      if (part.type.startsWith("tool-")) this.#note(part);
    }
    this.#note({ type: "response-metadata", modelId: response?.modelId });
    this.#note({ ...ending, type: "finish" });
  }

  /**
   * Reads the stream as fast as it comes, so that a slow reader does not look like a stalled model.
   * @param {ReadableStream} stream
   */
  follow(stream) {
    const reader = stream.getReader();
    /** @param {ReadableStreamDefaultController} controller */
    const pull = async (controller) => {
      const { done, value } = await reader.read().catch((error) => {
        this.end({ error });
        throw error;
      });
      if (done) this.end();
      else this.#note(value);
      done ? controller.close() : controller.enqueue(value);
    };
    /** @param {unknown} reason */
    const cancel = (reason) => {
      this.end({ error: reason ?? "Its stream was cancelled" });
      return reader.cancel(reason);
    };
    return new ReadableStream({ pull, cancel }, { highWaterMark: Number.MAX_SAFE_INTEGER });
  }

  /** @param {Record<string, any>} part */
  #note(part) {
    const { type, delta, toolCallId, toolName } = part;
    if (delta && (type === "text-delta" || type === "reasoning-delta")) {
      this.#send("token", { content: delta, thinking: type === "reasoning-delta" || undefined });
    } else if (type === "response-metadata") {
      this.#result.model = part.modelId ?? this.#result.model;
    } else if (type === "error") {
      this.#result.error = messageOf(part.error);
    } else if (type === "finish") {
      Object.assign(this.#result, billOf(part, this.#modelId, this.#hosted));
      this.#result.stopReason = part.finishReason?.unified ?? part.finishReason;
      this.end();
    } else if (type === "tool-call") {
      const args = parsed(part.input);
      this.#result.toolCalls.push({ id: toolCallId, name: toolName, args });
      if (part.providerExecuted) this.#run.send("tool_start", { toolCallId, toolName, args });
    } else if (type === "tool-result" && !part.preliminary) {
      // An application names a provider's tool as it likes. Its id says what it is.
      const kind = this.#tools.find(({ name }) => name === toolName)?.id ?? toolName;
      if (!part.isError) this.#hosted.push({ kind, result: part.result });
      this.#run.send("tool_end", { toolCallId, result: part.result, error: part.isError });
    } else if (type !== "stream-start" && Date.now() - this.#progressAt >= PROGRESS_EVERY_MS) {
      this.#progressAt = Date.now();
      const message = type.startsWith("tool-input") ? "Writing a tool call" : undefined;
      this.#send("llm_progress", { message });
    }
  }

  /** A request that the provider refused cost nothing. @param {any} error */
  fail(error) {
    if (error?.statusCode >= 400) this.#result.costUsd = 0;
    this.end({ error });
  }

  /** @param {{error: unknown}} [failure] */
  end(failure) {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#onEnd();
    // The run's end shows a cancelled call as interrupted, which is no error of the model's.
    if (failure && this.#run.signal.aborted) return;
    if (failure) this.#result.error = messageOf(failure.error);
    this.#send("llm_end", this.#result);
  }

  /**
   * @param {string} type
   * @param {object} payload
   */
  #send(type, payload) {
    this.#run.send(type, payload, this.#meta);
  }
}

/**
 * Honours the SDK's `recordInputs: false` and `recordOutputs: false`.
 * @param {Run} run
 * @param {Settings} telemetry
 */
function leaveOutUnrecorded(run, { recordInputs = true, recordOutputs = true }) {
  if (recordInputs && recordOutputs) return;
  const fields = [
    ...(recordInputs ? [] : [...INPUT_FIELDS, "toolCalls"]),
    ...(recordOutputs ? [] : OUTPUT_FIELDS),
  ];
  const send = run.send.bind(run);
  run.send = (type, payload, meta) => {
    const kept = Object.entries(payload ?? {}).filter(([name]) => !fields.includes(name));
    const isHiddenToken = type === "token" && !recordOutputs;
    send(isHiddenToken ? "llm_progress" : type, Object.fromEntries(kept), meta);
  };
}

/** @param {Settings} request */
function inputOf(request) {
  /** @type {Record<string, any>[]} */
  const prompt = request.prompt ?? [];
  const system = prompt.filter(({ role }) => role === "system").map(({ content }) => content);
  return {
    system: system.join("\n\n") || undefined,
    messages: prompt.filter(({ role }) => role !== "system").flatMap(messagesOf),
    tools: request.tools,
    parameters: Object.fromEntries(PARAMETERS.map((name) => [name, request[name]])),
  };
}

/**
 * One of the SDK's messages in the hub's form, where each tool result is a message of its own.
 * @param {Record<string, any>} message
 * @returns {object[]}
 */
function messagesOf(message) {
  const { role } = message;
  const parts = partsOf(message);
  if (role === "tool") {
    return parts.map(({ toolCallId, output }) => {
      const value = output?.value ?? output;
      return { role, toolCallId, content: typeof value === "string" ? value : [value] };
    });
  }
  const said = parts.filter(({ type }) => type !== "tool-call");
  const content = said.every(({ type }) => type === "text")
    ? said.map(({ text }) => text).join("")
    : said;
  const toolCalls = parts
    .filter(({ type }) => type === "tool-call")
    .map(({ toolCallId, toolName, input }) => ({ id: toolCallId, name: toolName, args: input }));
  return [toolCalls.length > 0 ? { role, content, toolCalls } : { role, content }];
}

/**
 * Who serves a model. A host other than the vendor is given by its address, for the hub to look up.
 * @param {Record<string, any>} model
 */
function providerOf({ provider, modelId, config }) {
  const [name] = String(provider).split(".");
  // The gateway's models have their vendor in their name.
  if (name === "gateway") return undefined;
  if (name !== "openai" && name !== "anthropic") return name;
  const url = config?.baseURL ?? config?.url?.({ path: "", modelId });
  if (!URL.canParse(url)) return name;
  const { hostname, origin } = new URL(url);
  return VENDOR_OR_ITS_PROXY.test(hostname) ? name : origin;
}

/**
 * What a call is billed for. The SDK has common names for tokens alone, so the rest is read from
 * what the vendor said, as in hub/parsing/usage.py. What cannot be counted marks the cost.
 * @param {Record<string, any>} ending The `finish` part.
 * @param {string} modelId
 * @param {Record<string, any>[]} hosted
 */
function billOf({ usage, providerMetadata }, modelId, hosted) {
  const tokens = usageOf(usage);
  const raw = usage?.raw ?? {};
  const { serviceTier, groundingMetadata } = Object.assign(
    {},
    ...Object.values(providerMetadata ?? {}),
  );
  /** @type {(details: any[] | undefined, modality: string) => number | undefined} */
  const countOf = (details, modality) =>
    details?.find((each) => each.modality === modality)?.tokenCount;
  const searches = hosted.filter(
    ({ kind, result }) =>
      /web_search/.test(kind) && (result?.action?.type ?? "search") === "search",
  );
  const units = {
    inputAudio:
      raw.prompt_tokens_details?.audio_tokens ?? countOf(raw.promptTokensDetails, "AUDIO"),
    outputAudio:
      raw.completion_tokens_details?.audio_tokens ?? countOf(raw.candidatesTokensDetails, "AUDIO"),
    webSearches: raw.server_tool_use?.web_search_requests ?? searches.length,
  };
  const otherFees = [
    hosted.some(({ kind }) => TOOLS_WITH_FEES.test(kind)),
    raw.iterations?.some((/** @type {any} */ step) => step.type !== "message"),
    raw.inference_geo && !ANY_REGION.includes(raw.inference_geo),
    // OpenAI's provider drops the counts of audio, and a search model gives none of its searches.
    modelId.includes("audio") && units.inputAudio === undefined,
    modelId.includes("-search"),
    groundingMetadata?.webSearchQueries?.length,
    countOf(raw.candidatesTokensDetails, "IMAGE"),
  ].some(Boolean);
  const used = Object.entries(units).filter(([, count]) => count);
  return {
    usage: tokens && { ...tokens, ...Object.fromEntries(used) },
    tier: raw.speed === "fast" ? "fast" : (raw.service_tier ?? serviceTier),
    otherFees: otherFees || undefined,
  };
}

/**
 * Older providers give flat numbers. One that gives none has unknown usage, which is not zero.
 * @param {Record<string, any>} [usage]
 */
function usageOf({ inputTokens: input, outputTokens: output, ...flat } = {}) {
  const total = (/** @type {any} */ count) => (typeof count === "number" ? count : count?.total);
  if (total(input) == null && total(output) == null) return undefined;
  return {
    input: total(input) ?? 0,
    output: total(output) ?? 0,
    cacheRead: input?.cacheRead ?? flat.cachedInputTokens ?? 0,
    cacheWrite: input?.cacheWrite ?? 0,
    cacheWrite1h: flat.raw?.cache_creation?.ephemeral_1h_input_tokens,
    thinking: output?.reasoning ?? flat.reasoningTokens ?? 0,
  };
}

/** @param {any} message */
function partsOf(message) {
  return /** @type {Record<string, any>[]} */ (
    Array.isArray(message?.content) ? message.content : []
  );
}

/** The text of the last message from the user. @param {unknown} messages */
function promptOf(messages) {
  if (!Array.isArray(messages)) return typeof messages === "string" ? messages : undefined;
  const last = messages.findLast((message) => message?.role === "user");
  if (typeof last?.content === "string") return last.content;
  return (
    partsOf(last)
      .flatMap((part) => (part?.type === "text" ? [part.text] : []))
      .join("\n") || undefined
  );
}

/** The answers to approvals that the last message brings, each with its call. @param {unknown} messages */
function approvalAnswers(messages) {
  if (!Array.isArray(messages)) return [];
  const answers = partsOf(messages.at(-1)).filter(
    (part) => part?.type === "tool-approval-response",
  );
  const parts = answers.length > 0 ? messages.flatMap(partsOf) : [];
  /** @type {(type: string, field: string, id: unknown) => Record<string, any> | undefined} */
  const find = (type, field, id) =>
    parts.findLast((part) => part?.type === type && part[field] === id);
  return answers.flatMap((answer) => {
    const { toolCallId } = find("tool-approval-request", "approvalId", answer.approvalId) ?? {};
    // The SDK leaves an answer in the conversation after it has acted on it.
    const isSettled = partsOf(messages.at(-1)).some(
      (part) => part?.type === "tool-result" && part.toolCallId === toolCallId,
    );
    return toolCallId && !isSettled
      ? [{ ...find("tool-call", "toolCallId", toolCallId), ...answer }]
      : [];
  });
}

/** Labels are text, and the hub refuses an event with too many. @param {Settings} values */
function labelsOf(values) {
  const entries = Object.entries(values).flatMap(([name, value]) => {
    const items = [value].flat().filter((item) => /string|number|boolean/.test(typeof item));
    return items.length > 0 ? [[name, items.join(",")]] : [];
  });
  return Object.fromEntries(entries.slice(0, MAX_LABELS));
}

/** @param {unknown} text */
function parsed(text) {
  try {
    return typeof text === "string" ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/** @param {any} error */
function messageOf(error) {
  const message = typeof error === "string" ? error : error?.message;
  return (typeof message === "string" && message) || "an error";
}
