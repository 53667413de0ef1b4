// An element that is drawn away, such as a run that ends or a button that removes itself, would
// send the keyboard back to the top of the page. The focus follows its link to wherever that is
// drawn now, or else goes to what has taken its place.

const stops = () =>
  /** @type {HTMLElement[]} */ ([
    ...document.querySelectorAll("main :is(a[href], button:enabled, summary)"),
  ]);

/** @type {Maybe<string>} */
let awaitedLink = null;

/** Focus the link to an address once it is drawn, unless something has the focus by then. @param {Maybe<string>} href */
export function returnFocusTo(href) {
  awaitedLink = href;
}

function focusAwaitedLink() {
  if (document.activeElement !== document.body) awaitedLink = null;
  if (!awaitedLink) return;
  stops()
    .find((stop) => stop instanceof HTMLAnchorElement && stop.href === awaitedLink)
    ?.focus();
}

/** @param {() => void} draw */
export function passingFocus(draw) {
  const focused = /** @type {Maybe<HTMLElement>} */ (document.activeElement);
  const index = focused?.closest("main") ? stops().indexOf(focused) : -1;
  // The row that opened the panel which has the focus.
  const opener =
    focused?.closest(".side-panel") &&
    stops().find((stop) => stop.matches("[data-item][aria-pressed=true]"));
  draw();
  focusAwaitedLink();
  if (index < 0 || focused?.isConnected) return;
  const left = stops();
  const href = focused?.getAttribute("href");
  const same =
    href &&
    left.findLast((stop) => stop.matches("[data-item]") && stop.getAttribute("href") === href);
  const label = focused?.matches(".side-panel .icon-button") && focused.ariaLabel;
  const twin = label && left.find((stop) => stop.ariaLabel === label);
  const [earlier, later] = [left.slice(0, index).reverse(), left.slice(index)];
  // After an action the focus steps back, and never onto a button that one more Enter would press.
  const order = focused?.hasAttribute("data-acts-on")
    ? [...earlier, ...later]
    : [...later, ...earlier];
  const next = order.find((stop) => !stop.hasAttribute("data-acts-on"));
  (same || twin || (opener?.isConnected && opener) || next)?.focus({ preventScroll: true });
}
