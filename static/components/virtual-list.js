import { h } from "../lib/dom.js";
import { clamp } from "../lib/format.js";
import { redraw } from "../lib/frame.js";

const OVERSCAN_PX = 140;
// Sticky bars hide up to this much of the window's top.
const COVERED_PX = 170;

/**
 * A list of equally tall items that scrolls with the page, and draws only those in sight.
 * @template {{key: string}} T
 */
export class VirtualList {
  /** The indexes of the first item in sight, and of the one after the last. */
  visible = [0, 0];
  /** @type {Maybe<HTMLElement>} */
  #element = null;
  /** @type {T[]} */
  #items = [];
  #height = 1;
  #columns = 1;

  get width() {
    return this.#element?.clientWidth ?? 0;
  }

  /** Work out what is in sight. Call it before `draw`. @param {T[]} items @param {number} height @param {number} [columns] */
  place(items, height, columns = 1) {
    let top = this.#element?.isConnected ? this.#element.getBoundingClientRect().top : 0;
    if (items !== this.#items && top < 0 && columns === 1) top -= this.#keepPlace(items, top);
    this.#items = items;
    this.#height = height;
    this.#columns = columns;
    this.visible = [-top, innerHeight - top].map((y, end) =>
      clamp((Math.floor(y / height) + end) * columns, 0, items.length),
    );
    return this;
  }

  /** @param {import("../lib/dom.js").Props} props @param {(item: T) => import("../lib/dom.js").Child} drawItem */
  draw(props, drawItem) {
    const items = this.#items;
    const columns = this.#columns;
    const extra = Math.ceil(OVERSCAN_PX / this.#height) * columns;
    const [first, end] = this.visible;
    const indexes = [];
    for (let i = Math.max(0, first - extra); i < Math.min(items.length, end + extra); i++)
      indexes.push(i);
    const focused = this.#focusedIndex();
    if (focused >= 0 && !indexes.includes(focused))
      indexes[focused < first ? "unshift" : "push"](focused);
    const style = {
      height: `${Math.ceil(items.length / columns) * this.#height}px`,
      "--item-height": `${this.#height}px`,
      "--columns": columns,
    };
    return h(
      "ul.virtual",
      { ...props, style, ref: this.#attach },
      indexes.map((i) =>
        h(
          "li",
          {
            key: items[i].key,
            "data-key": items[i].key,
            "aria-posinset": i + 1,
            "aria-setsize": items.length,
            style: {
              top: `${Math.floor(i / columns) * this.#height}px`,
              left: `${((i % columns) / columns) * 100}%`,
            },
          },
          drawItem(items[i]),
        ),
      ),
    );
  }

  /** Scroll to an item that is out of sight. @param {number} index @param {number} [to] a share of the window's height */
  reveal(index, to = 0.4) {
    if (!this.#element || index < 0) return;
    const y = this.#element.getBoundingClientRect().top + index * this.#height;
    if (y < COVERED_PX || y + this.#height > innerHeight) scrollBy(0, y - innerHeight * to);
  }

  /** @param {HTMLElement} element */
  #attach = (element) => {
    this.#element = element;
    // Its place and width are known only once it is in the page.
    redraw();
  };

  /** The focused item is drawn even out of sight, or the focus would be lost. */
  #focusedIndex() {
    const focused = document.activeElement;
    if (!this.#element?.contains(focused)) return -1;
    const key = focused?.closest("li")?.dataset.key;
    return this.#items.findIndex((item) => item.key === key);
  }

  /** Scroll by as much as items above the window came or went. @param {T[]} items @param {number} top */
  #keepPlace(items, top) {
    const from = Math.floor((COVERED_PX - top) / this.#height);
    for (const [offset, anchor] of this.#items.slice(from, from + 5).entries()) {
      const to = items.findIndex((item) => item.key === anchor.key);
      if (to < 0) continue;
      const shift = (to - from - offset) * this.#height;
      if (shift) scrollBy(0, shift);
      return shift;
    }
    return 0;
  }
}
