// Sending a command, and learning what became of it.
//
// When a reply is lost, the command may or may not have arrived. Each has a key, so sending it
// again gives the hub's first answer and never issues it twice.

import { ApiError, api } from "../lib/api.js";
import { hub } from "./hub.js";

/** @typedef {{action: Command["action"], toolCallId?: string, waitId?: string, text?: string, args?: Record<string, unknown>}} Request */

const RETRY_MS = 1000;
// After this a person may no longer want it, so the page only asks whether it arrived.
const RESEND_FOR_MS = 30_000;
const RESULT_CHECK_MS = 400;

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A proxy's error, or the hub's own fault, says nothing of what was done. @param {unknown} error */
const isInconclusive = (error) =>
  error instanceof ApiError && (error.status === 0 || error.status >= 500);

/** What has been asked of a run and not confirmed, even while the page is paused. @param {{id: string}} run */
export const pendingCommands = ({ id }) => hub.latest.runs.get(id)?.pendingCommands ?? [];

/**
 * Fails only once it is certain that the hub did not take the command.
 * @param {string} runId @param {Request} request @param {() => void} onDoubt
 * @returns {Promise<Command>}
 */
export async function issue(runId, request, onDoubt) {
  const path = `api/runs/${encodeURIComponent(runId)}`;
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const resendUntil = Date.now() + RESEND_FOR_MS;
  for (;;) {
    try {
      if (Date.now() > resendUntil) return await lookUp(path, key);
      return await api(`${path}/commands`, "POST", { ...request, key });
    } catch (error) {
      if (!isInconclusive(error)) throw error;
    }
    onDoubt();
    await sleep(RETRY_MS);
  }
}

/** @param {string} path @param {string} key */
async function lookUp(path, key) {
  /** @type {RunDetail} */
  const run = await api(path);
  const command = run.commands.find((one) => one.key === key);
  if (!command) throw new ApiError("It never reached the hub, so nothing was done.", 404);
  return command;
}

/** The command once it is no longer pending, or null if its run is deleted. @param {Command} command */
export async function result(command) {
  let latest = command;
  while (latest.state === "pending") {
    await sleep(RESULT_CHECK_MS);
    const isListed = pendingCommands({ id: command.run }).some(({ id }) => id === command.id);
    if (isListed || hub.link !== "live") continue;
    try {
      latest = await api(`api/commands/${encodeURIComponent(command.id)}`);
    } catch (error) {
      if (!isInconclusive(error)) return null;
    }
    // Live state does not list the commands of a lost run, which may stay pending for long.
    if (latest.state === "pending") await sleep(5 * RETRY_MS);
  }
  return latest;
}
