import { navigate } from "./router.js";

/** @type {[keys: string[], action: string][]} */
export const SHORTCUTS = [
  [["/"], "Search"],
  [["j", "k"], "Move down and up"],
  [["Enter"], "Open"],
  [["Esc"], "Close, or go back"],
  [["p"], "Pause or resume"],
  [["1", "6"], "Go to a view, from Live to Connect"],
  [["?"], "List these keys"],
];

/** @param {Record<string, () => void>} actions what other keys do */
export function watchKeys(actions) {
  /** @type {Record<string, (() => void) | undefined>} */
  const all = { "/": search, j: () => move(1), k: () => move(-1), ...actions };
  addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey) return;
    if (document.querySelector("dialog[open]")) return;
    const { target } = event;
    if (
      target instanceof HTMLElement &&
      target.matches("input:not([type=range]),textarea,select")
    ) {
      if (event.key === "Escape") target.blur();
      return;
    }
    const action = all[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function search() {
  const box = document.querySelector("input[type=search]");
  if (box instanceof HTMLInputElement) {
    box.focus();
    box.select();
    return;
  }
  navigate("history");
  requestAnimationFrame(search);
}

/** Focus the next element marked `data-item`, or else the first in sight. @param {number} step */
function move(step) {
  const items = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-item]")]);
  const at = items.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const next =
    at < 0 ? items.find((item) => item.getBoundingClientRect().top > 0) : items[at + step];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}
