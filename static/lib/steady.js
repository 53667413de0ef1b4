// Rows do not move under the pointer: a list marked `data-steady="name"` keeps its order while
// someone points at it.

import { redraw } from "./frame.js";

// A pointer left on a second screen must not freeze a list all day.
const ABANDONED_AFTER_MS = 30_000;

let pointed = "";
let movedAt = 0;

export function watchPointer() {
  /** @param {PointerEvent} event */
  const moved = ({ target, type, pointerType }) => {
    const left = type === "pointerleave" || pointerType === "touch";
    const list = !left && target instanceof Element ? target.closest("[data-steady]") : null;
    const name = list?.getAttribute("data-steady") ?? "";
    if (name !== pointed) redraw();
    pointed = name;
    movedAt = performance.now();
  };
  document.documentElement.addEventListener("pointermove", moved);
  document.documentElement.addEventListener("pointerleave", moved);
}

/** The name of the list under the pointer, or "". */
export const pointedList = () => (performance.now() - movedAt < ABANDONED_AFTER_MS ? pointed : "");

/** @typedef {"order" | "length" | null} Hold */

/** How to hold a list, given the one that lies under it on the page. @param {string} name @param {string} [below] @returns {Hold} */
export function holdOf(name, below) {
  const list = pointedList();
  return list === name ? "order" : list === below ? "length" : null;
}

/** @template {{key: string}} T */
export class SteadyOrder {
  /** @type {T[]} */
  #shown = [];

  /**
   * The items to show. Under either hold, those shown keep their places, even ones that have gone.
   * Newcomers go last, or under "length" (for a list above the pointer) wait.
   * @param {T[]} items @param {Hold} hold @param {(gone: T) => T} [whenGone]
   */
  arrange(items, hold, whenGone = (item) => item) {
    if (!hold) this.#shown = items;
    else {
      const fresh = new Map(items.map((item) => [item.key, item]));
      const kept = this.#shown.map((item) => {
        const current = fresh.get(item.key);
        fresh.delete(item.key);
        return current ?? whenGone(item);
      });
      this.#shown = hold === "length" ? kept : [...kept, ...fresh.values()];
    }

    return this.#shown;
  }
}
