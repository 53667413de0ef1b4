// Some buttons remove themselves, which would send the keyboard back to the top of the page.
// From one in an element marked `data-passes-focus`, the focus goes to what takes its place.

const stops = () =>
  /** @type {HTMLElement[]} */ ([
    ...document.querySelectorAll("main :is(a[href], button:enabled, summary)"),
  ]);

/** @param {() => void} draw */
export function passingFocus(draw) {
  const focused = /** @type {Maybe<HTMLElement>} */ (document.activeElement);
  const index = focused?.closest("[data-passes-focus]") ? stops().indexOf(focused) : -1;
  draw();
  if (index < 0 || focused?.isConnected) return;
  const left = stops();
  (left[index] ?? left.at(-1))?.focus({ preventScroll: true });
}
