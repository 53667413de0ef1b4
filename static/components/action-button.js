import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { mayOperate } from "../lib/page.js";

/** The subjects of the requests that are under way. @type {Set<string>} */
const busy = new Set();

/**
 * A button that changes something on the hub. While `act` is under way, no button acts on the same
 * subject. lib/presses.js also keeps a double click, or a list that moves, from pressing another.
 * @param {Maybe<string>} subject what it acts on; null if it only opens a form
 * @param {import("../lib/dom.js").Child} content @param {() => unknown} act
 * @param {{spent?: boolean, allowed?: boolean, look?: string, label?: string}} [options]
 */
export function actionButton(subject, content, act, options = {}) {
  const { spent = false, allowed = mayOperate, look = "small", label } = options;
  async function onclick() {
    if (subject === null) return act();
    if (busy.has(subject)) return;
    busy.add(subject);
    redraw();
    try {
      await act();
    } finally {
      busy.delete(subject);
      redraw();
    }
  }
  // A button that would ignore a click must look it.
  const ignoresClicks = spent || (subject !== null && busy.has(subject));
  return h(
    "button.button",
    {
      type: "button",
      class: look,
      "data-acts-on": subject,
      "aria-label": label,
      title: allowed ? label : "Your token may not do this",
      disabled: !allowed,
      // Unlike `disabled`, this lets the button keep the focus.
      ...(ignoresClicks ? { "aria-disabled": "true" } : { onclick }),
    },
    content,
  );
}
