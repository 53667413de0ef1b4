// Rows do not move under the pointer. A list marked `data-steady="name"` keeps its order while
// someone points at it, and the page scrolls by as much as what is above it grows or shrinks.

import { redraw } from "./frame.js";

// A pointer left on a second screen must not freeze a list all day.
const HOLD_MS = 30_000;

/** @type {Maybe<Element>} */
let pointed = null;
let heldUntil = 0;

/** A person points with a mouse, with the last touch of a finger, or by typing in a field. */
export function watchPointer() {
  /** @param {Maybe<EventTarget>} target */
  const listOf = (target) => (target instanceof Element ? target.closest("[data-steady]") : null);
  /** @param {Maybe<Element>} list */
  const pointAt = (list) => {
    if (list !== pointed) redraw();
    pointed = list;
    heldUntil = performance.now() + HOLD_MS;
  };
  const page = document.documentElement;
  // A finger lets go of a list by a whole tap elsewhere, or the list would move during that tap.
  for (const type of /** @type {const} */ (["pointermove", "pointerdown", "pointerleave"])) {
    page.addEventListener(type, ({ target, pointerType }) => {
      const list = listOf(target);
      if (list || pointerType !== "touch") pointAt(list);
    });
  }
  page.addEventListener("click", ({ target, detail }) => detail && pointAt(listOf(target)));
  page.addEventListener("input", ({ target }) => listOf(target) && pointAt(listOf(target)));
}

const heldList = () => (pointed?.isConnected && performance.now() < heldUntil ? pointed : null);

/** The name of the list under the pointer, or "". */
export const pointedList = () => heldList()?.getAttribute("data-steady") ?? "";

/** Whether a list must keep its order. @param {string} name */
export const holdOf = (name) => pointedList() === name;

/** @param {() => void} draw */
export function keepingPointedInPlace(draw) {
  const list = heldList();
  // These panels stick to the window, and so do not move with the page.
  const anchor = list?.closest(".needs, .side-panel") ? null : list;
  // The browser's own anchoring would scroll a second time.
  document.body.classList.toggle("pointed", anchor !== null);
  const place = () => (anchor ? anchor.getBoundingClientRect().top + scrollY : 0);
  const before = place();
  draw();
  const shift = anchor?.isConnected ? place() - before : 0;
  if (!anchor) document.body.style.removeProperty("min-height");
  if (Math.abs(shift) < 1) return;
  // A short page has nowhere to scroll to.
  document.body.style.minHeight = `${scrollY + shift + innerHeight}px`;
  scrollBy(0, shift);
}

/** @template {{key: string}} T */
export class SteadyOrder {
  /** @type {T[]} */
  #shown = [];

  /**
   * The items to show. While held, those shown keep their places, even ones that have gone, and
   * newcomers go last.
   * @param {T[]} items @param {boolean} held @param {(gone: T) => T} [whenGone]
   */
  arrange(items, held, whenGone = (item) => item) {
    if (!held) this.#shown = items;
    else {
      const fresh = new Map(items.map((item) => [item.key, item]));
      const kept = this.#shown.map((item) => {
        const current = fresh.get(item.key);
        fresh.delete(item.key);
        return current ?? whenGone(item);
      });
      this.#shown = [...kept, ...fresh.values()];
    }
    return this.#shown;
  }
}
