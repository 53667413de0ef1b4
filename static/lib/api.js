import { parseJson } from "./json.js";
import { root } from "./page.js";
import { leaveForSignIn } from "./session.js";

const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 when no answer came */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Call the hub, and return its JSON. Fails with an `ApiError` whose message can be shown.
 * @param {string} path @param {string} [method] @param {unknown} [body]
 * @returns {Promise<any>}
 */
export async function api(path, method = "GET", body = undefined) {
  return answerOf(await send(path, method, body, AbortSignal.timeout(TIMEOUT_MS)));
}

/**
 * Post to a route that answers in JSON Lines, and give each line as it comes. It has no time limit.
 * @param {string} path @param {unknown} body @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* apiLines(path, body, signal) {
  const response = await send(path, "POST", body, signal);
  if (!response.ok || !response.body) return await answerOf(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) yield parseJson(line);
  }
}

/** @returns {never} */
function unreachable() {
  throw new ApiError("The hub cannot be reached.", 0);
}

/** @param {string} path @param {string} method @param {unknown} body @param {AbortSignal} signal */
const send = (path, method, body, signal) =>
  fetch(new URL(path, root), {
    method,
    headers: body === undefined ? {} : { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
  }).catch(unreachable);

/** @param {Response} response @returns {Promise<any>} */
async function answerOf(response) {
  const text = await response.text().catch(unreachable);
  if (response.status === 401) leaveForSignIn();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson && text ? parseJson(text) : null;
  if (response.ok) return answer;
  throw new ApiError(answer?.error ?? `The hub answered ${response.status}.`, response.status);
}
