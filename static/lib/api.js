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
  let response;
  let text;
  try {
    response = await fetch(new URL(path, root), {
      method,
      headers: body === undefined ? {} : { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError("The hub cannot be reached.", 0);
  }
  if (response.status === 401) leaveForSignIn();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson && text ? parseJson(text) : null;
  if (response.ok) return answer;
  throw new ApiError(answer?.error ?? `The hub answered ${response.status}.`, response.status);
}
