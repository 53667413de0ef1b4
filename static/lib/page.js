// What the server said about this visit.

export const appElement = /** @type {HTMLElement} */ (document.getElementById("app"));
export const version = appElement.dataset.version;
export const isAdmin = appElement.dataset.role === "admin";
/** Whether this visitor may acknowledge, silence and send commands. */
export const mayOperate = isAdmin || appElement.dataset.role === "operator";
export const isSecured = "secured" in appElement.dataset;
export const alertKinds = appElement.dataset.alertKinds?.split(" ") ?? [];

/** The hub's address as this browser reaches it, with any proxy prefix. */
export const root = new URL(document.baseURI);

// A relative base would drift as the address changes.
document.querySelector("base")?.setAttribute("href", root.href);

/** @param {string} path */
export const socketUrl = (path) => new URL(path, root).href.replace(/^http/, "ws");

/**
 * A relative address with those parameters that have a value.
 * @param {string} path @param {Record<string, string | number | null | undefined>} params
 */
export function withQuery(path, params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value != null && value !== "") query.set(name, String(value));
  }
  return query.size ? `${path}?${query}` : path;
}

/** @param {string} id @param {Maybe<string | number>} [item] a call's `n`, or a mark's key */
export const runPath = (id, item) => withQuery(`runs/${encodeURIComponent(id)}`, { item });
