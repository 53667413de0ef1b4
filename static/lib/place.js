// Where someone was in a list when they opened a run, so that they can carry on from there.

/** @typedef {{href: string, scrollY: number, opened: string, list: Maybe<string>}} Place */

/** @param {Maybe<Element>} element */
const listOf = (element) => element?.closest("[data-steady]")?.getAttribute("data-steady") ?? null;

/** @param {URL} from @param {URL} to @returns {Place} */
export const markPlace = (from, to) => ({
  href: from.href,
  scrollY,
  opened: to.pathname,
  list: listOf(document.activeElement),
});

/** Call it once the list is drawn again. @param {Place} place @param {() => void} draw */
export function restorePlace({ scrollY, opened, list }, draw) {
  // A virtual list needs one drawing to learn its size, and one to fill in what is in sight.
  draw();
  scrollTo(0, scrollY);
  draw();
  const links = /** @type {HTMLAnchorElement[]} */ ([...document.querySelectorAll("a[data-item]")]);
  const same = links.filter((link) => link.pathname === opened);
  (same.find((link) => listOf(link) === list) ?? same[0])?.focus({ preventScroll: true });
}
