// An element that is drawn away, such as a run that ends or a button that removes itself, would
// send the keyboard back to the top of the page. The focus follows its link to wherever that is
// drawn now, or else goes to what has taken its place.

const stops = () =>
  /** @type {HTMLElement[]} */ ([
    ...document.querySelectorAll("main :is(a[href], button:enabled, summary)"),
  ]);

/** @param {() => void} draw */
export function passingFocus(draw) {
  const focused = /** @type {Maybe<HTMLElement>} */ (document.activeElement);
  const index = focused?.closest("main") ? stops().indexOf(focused) : -1;
  draw();
  if (index < 0 || focused?.isConnected) return;
  const left = stops();
  const href = focused?.getAttribute("href");
  const same =
    href &&
    left.findLast((stop) => stop.matches("[data-item]") && stop.getAttribute("href") === href);
  const [earlier, later] = [left.slice(0, index).reverse(), left.slice(index)];
  // After an action the focus steps back, and never onto a button that one more Enter would press.
  const order = focused?.hasAttribute("data-acts-on")
    ? [...earlier, ...later]
    : [...later, ...earlier];
  const next = order.find((stop) => !stop.hasAttribute("data-acts-on"));
  (same || next)?.focus({ preventScroll: true });
}
