// Written by `livehub connect opencode --write`, which replaces this file. `--remove` deletes it.
// It hands opencode's events to Livehub's hook, and waits for that only to check a tool call
// while a block is in force.

import { spawn } from "node:child_process";
import { existsSync, statSync } from "node:fs";

/** @type {{command: string[], control: boolean, blocksFile: string, awaitingFile: string}} */
const HOOK = JSON.parse("__HOOK__");

const SENT =
  /^(message\.(updated|part\.(updated|delta))|permission\.|question\.|session\.(?!diff))/;
const MAX_UNWRITTEN_BYTES = 32 * 2 ** 20;
// Text comes a token at a time.
const MERGE_MS = 100;

/** A running command sends all its output so far with each new line. @param {any} part */
const repeatsOutput = (part) => part?.state?.status === "running" && part.state.metadata?.output;

/** @param {string[]} options */
const startHook = (...options) => {
  const [program, ...args] = HOOK.command;
  // Detached, so that it outlives opencode for long enough to save the last lines.
  const hook = spawn(program, [...args, ...options], {
    detached: true,
    stdio: ["pipe", options.includes("--lines") ? "ignore" : "pipe", "ignore"],
  });
  hook.on("error", () => {});
  hook.stdin?.on("error", () => {});
  hook.unref();
  return hook;
};

/** What a hook prints for one payload. @param {ReturnType<typeof startHook>} hook @param {object} payload */
const printedFor = async (hook, payload) => {
  hook.stdin?.end(JSON.stringify(payload));
  let printed = "";
  for await (const chunk of hook.stdout ?? []) printed += chunk;
  return printed;
};

/** The relay empties the file while there are none. */
const mayHaveBlocks = () =>
  existsSync(HOOK.awaitingFile) || statSync(HOOK.blocksFile, { throwIfNoEntry: false })?.size !== 0;

/** @param {{directory: string, client: any}} context */
export const Livehub = async ({ directory, client }) => {
  const hook = HOOK.control ? startHook("--lines", "--blocks") : startHook("--lines");

  /** A sub-agent has a session of its own. @type {Map<string, string>} */
  const roots = new Map();
  /** @type {Set<string>} */
  const sessions = new Set();
  /** The unsent text of each part that is streaming. @type {Map<string, any>} */
  const merged = new Map();
  /** The hook that awaits the hub's answer to each permission. @type {Map<string, typeof hook>} */
  const held = new Map();

  /** @param {string} id @param {object} fields */
  const write = (id, fields) => {
    const root = roots.get(id);
    const whose = root ? { session_id: root, agent_id: id } : { session_id: id };
    sessions.add(whose.session_id);
    if (hook.stdin?.writable && hook.stdin.writableLength < MAX_UNWRITTEN_BYTES) {
      hook.stdin.write(`${JSON.stringify({ ...fields, ...whose, cwd: directory })}\n`);
    }
  };

  const flush = () => {
    for (const event of merged.values()) write(event.properties.sessionID, event);
    merged.clear();
  };

  /** opencode's own prompt shows meanwhile. @param {{id: string, sessionID: string}} permission */
  const hold = async ({ id, sessionID }) => {
    const waiting = startHook("--hold");
    held.set(id, waiting);
    const session_id = roots.get(sessionID) ?? sessionID;
    const payload = { hook_event_name: "livehub.held", session_id, wait_id: id };
    const printed = await printedFor(waiting, payload);
    if (held.delete(id) && printed) {
      const { behavior } = JSON.parse(printed).hookSpecificOutput.decision;
      await client.postSessionIdPermissionsPermissionId({
        path: { id: sessionID, permissionID: id },
        body: { response: behavior === "allow" ? "once" : "reject" },
      });
    }
  };

  /** @param {string} id */
  const release = (id) => {
    held.get(id)?.kill();
    held.delete(id);
  };

  /** @param {any} event */
  const take = (event) => {
    const { sessionID, info, part, partID, delta } = event.properties;
    if (event.type.startsWith("session.") && info?.parentID) {
      roots.set(info.id, roots.get(info.parentID) ?? info.parentID);
    }
    if (partID) {
      if (merged.size === 0) setTimeout(flush, MERGE_MS);
      const text = (merged.get(partID)?.properties.delta ?? "") + delta;
      merged.set(partID, { ...event, properties: { ...event.properties, delta: text } });
    } else if (sessionID && !repeatsOutput(part)) {
      flush();
      write(sessionID, event);
    }
    // Whatever goes wrong with a hold, the prompt is still there to answer.
    if (HOOK.control && event.type === "permission.asked") hold(event.properties).catch(() => {});
    if (event.type === "permission.replied") release(event.properties.requestID);
  };

  /**
   * Throws for a blocked call, and opencode tells the model why.
   * @param {{tool: string, sessionID: string, callID: string}} call
   * @param {{args: unknown}} input
   */
  const check = async ({ tool, sessionID, callID }, { args }) => {
    if (!HOOK.control || !mayHaveBlocks()) return;
    const checking = startHook("--blocks", "--check", "--unsaved");
    // Without a hook, as after Livehub is uninstalled, there are no blocks.
    const printed = await printedFor(checking, { tool_name: tool, cwd: directory }).catch(() => "");
    if (!printed) return;
    const { reason } = JSON.parse(printed);
    const call = { tool_name: tool, tool_use_id: callID, tool_input: args };
    flush();
    write(sessionID, { hook_event_name: "tool.execute.before", ...call, livehub_refusal: reason });
    throw new Error(reason);
  };

  const leave = () => {
    flush();
    for (const id of [...sessions]) write(id, { hook_event_name: "SessionEnd" });
    sessions.clear();
    for (const id of [...held.keys()]) release(id);
  };
  process.once("exit", leave);

  return {
    /** @param {{event: any}} input */
    event: async ({ event }) => {
      if (SENT.test(event.type) && event.properties) take(event);
    },
    "tool.execute.before": check,
    dispose: async () => {
      leave();
      process.off("exit", leave);
      hook.stdin?.end();
    },
  };
};
