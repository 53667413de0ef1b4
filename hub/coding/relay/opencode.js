// Written by `livehub connect opencode --write`, which replaces this file. `--remove` deletes it.
// It hands opencode's events to Livehub's hook, and never waits for it.

import { spawn } from "node:child_process";

/** @type {{command: string[], control: boolean}} */
const HOOK = JSON.parse("__HOOK__");

const SENT =
  /^(message\.(updated|part\.(updated|delta))|permission\.|question\.|session\.(?!diff))/;
const MAX_UNWRITTEN_BYTES = 32 * 2 ** 20;
// Text comes a token at a time.
const MERGE_MS = 100;

/** A running command sends all its output so far with each new line. @param {any} part */
const repeatsOutput = (part) => part?.state?.status === "running" && part.state.metadata?.output;

/** @param {"--lines" | "--hold"} mode */
const startHook = (mode) => {
  const [program, ...args] = HOOK.command;
  // Detached, so that it outlives opencode for long enough to save the last lines.
  const hook = spawn(program, [...args, mode], {
    detached: true,
    stdio: ["pipe", mode === "--hold" ? "pipe" : "ignore", "ignore"],
  });
  hook.on("error", () => {});
  hook.stdin?.on("error", () => {});
  hook.unref();
  return hook;
};

/** @param {{directory: string, client: any}} context */
export const Livehub = async ({ directory, client }) => {
  const hook = startHook("--lines");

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
    waiting.stdin?.end(JSON.stringify(payload));
    let printed = "";
    for await (const chunk of waiting.stdout ?? []) printed += chunk;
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
    dispose: async () => {
      leave();
      process.off("exit", leave);
      hook.stdin?.end();
    },
  };
};
