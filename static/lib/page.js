// What the server said about this visit.

export const appElement = /** @type {HTMLElement} */ (document.getElementById("app"));
export const version = appElement.dataset.version;
/** The name of the visitor's token, or their e-mail address. */
export const who = appElement.dataset.who ?? "";
export const role = appElement.dataset.role ?? "";
export const isAdmin = role === "admin";
/** Whether this visitor may acknowledge, silence and send commands. */
export const mayOperate = isAdmin || role === "operator";
export const isSecured = "secured" in appElement.dataset;
export const alertKinds = appElement.dataset.alertKinds?.split(" ") ?? [];

export const project = appElement.dataset.project ?? "default";
/** False for someone who sees only `default`. The page then never speaks of projects. */
export const hasProjects = "hasProjects" in appElement.dataset;

/** This project's address as this browser reaches it, with any proxy prefix. */
export const root = new URL(document.baseURI);
/** The whole hub's address, where signing in and the list of projects are. */
export const hubRoot = new URL(appElement.dataset.root ?? "./", location.href);

/** @param {string} name */
export const projectUrl = (name) => new URL(name === "default" ? "./" : `p/${name}/`, hubRoot).href;

/** A title that says which project it is about, if there could be doubt. @param {string} title */
export const withProject = (title) => (hasProjects ? `${title} · ${project}` : title);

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
