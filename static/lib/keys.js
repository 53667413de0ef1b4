import { navigate } from "./router.js";

/** @type {[keys: string[], action: string][]} */
export const SHORTCUTS = [
  [["/"], "Search"],
  [["j", "k"], "Move down and up"],
  [["Enter"], "Open"],
  [["Esc"], "Close, or go back"],
  [["p"], "Pause or resume the page"],
  [["1", "8"], "Go to a view, from Live to Connect"],
  [["?"], "List these keys"],
];

/** Whether a key belongs to an input method. Safari says so only by the code. @param {KeyboardEvent} event */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** @param {Record<string, () => void>} actions what other keys do */
export function watchKeys(actions) {
  /** @type {Record<string, (() => void) | undefined>} */
  const all = { "/": search, j: () => move(1), k: () => move(-1), ...actions };
  addEventListener("keydown", (event) => {
    if (isComposing(event)) {
      // Escape would otherwise also close the dialog that the field is in.
      if (event.key === "Escape") event.preventDefault();
      return;
    }
    if (event.metaKey || event.ctrlKey || event.altKey) return;
    if (document.querySelector("dialog[open]")) return;
    const { target } = event;
    if (
      target instanceof HTMLElement &&
      target.matches("input:not([type=range]),textarea,select")
    ) {
      if (event.key === "Escape") target.blur();
      else if (target.matches("[type=search]")) enterResults(event, target);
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

const items = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-item]")]);

/** From a search box, Down and Enter go to the first result. @param {KeyboardEvent} event @param {HTMLElement} box */
function enterResults(event, box) {
  if (!["ArrowDown", "Enter"].includes(event.key)) return;
  event.preventDefault();
  // The last key typed may not have been drawn yet.
  requestAnimationFrame(() =>
    items()
      .find((item) => box.compareDocumentPosition(item) & Node.DOCUMENT_POSITION_FOLLOWING)
      ?.focus(),
  );
}

/** Focus the next element marked `data-item`, or else the first in sight. @param {number} step */
function move(step) {
  const all = items();
  const focused = document.activeElement;
  // From a card's button, the keys go on from that card.
  const current =
    focused?.closest("[data-item]") ?? focused?.closest("li, tr")?.querySelector("[data-item]");
  const at = all.indexOf(/** @type {HTMLElement} */ (current));
  const next = at < 0 ? all.find((item) => item.getBoundingClientRect().top > 0) : all[at + step];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}
