import { h } from "../../lib/dom.js";
import { runPath, withQuery } from "../../lib/page.js";

/** The runs before and after one, and their whole conversation. @param {RunDetail} run */
export function sessionLinks({ id, sessionId, parentId, previousId, nextId }) {
  if (sessionId === null) return null;
  /** @param {string} text @param {string} label @param {Maybe<string>} to */
  const step = (text, label, to) =>
    to && h("a.button", { key: text, href: runPath(to), "aria-label": label, title: label }, text);
  const href = withQuery("session", { id: sessionId, from: previousId && !parentId ? id : null });
  return [
    step("←", "The run before", previousId),
    h("a.button", { key: "session", href }, "Session"),
    step("→", "The run after", nextId),
  ];
}
