import { h } from "../lib/dom.js";
import { redraw } from "../lib/frame.js";
import { mayOperate } from "../lib/page.js";
import { guarded } from "../lib/presses.js";

/** The subjects of the requests that are under way. @type {Set<string>} */
const busy = new Set();

/** Act, unless something is already being done to the subject. @param {string} subject @param {() => unknown} act */
export async function actOnce(subject, act) {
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

/**
 * @typedef {object} Options
 * @property {boolean} [spent] whether it has nothing to do now
 * @property {boolean} [allowed]
 * @property {string} [look]
 * @property {string} [label]
 * @property {string[]} [shows] texts beside it that a person reads first. A change disarms it
 */

/**
 * A button that changes something on the hub, guarded by lib/presses.js. While `act` is under way,
 * no button acts on the same subject.
 * @param {Maybe<string>} subject what it acts on; null if it only opens a form
 * @param {import("../lib/dom.js").Child} content @param {() => unknown} act @param {Options} [options]
 */
export function actionButton(subject, content, act, options = {}) {
  const { spent = false, allowed = mayOperate, look = "small", label, shows = [] } = options;
  const press =
    subject === null
      ? { onclick: act }
      : {
          onclick: () => actOnce(subject, act),
          ...guarded(subject, [label ?? "", ...shows], spent || busy.has(subject)),
        };
  return h(
    "button.button",
    {
      type: "button",
      class: look,
      "aria-label": label,
      title: allowed ? label : "Your role may not do this",
      disabled: !allowed,
      ...press,
    },
    content,
  );
}
