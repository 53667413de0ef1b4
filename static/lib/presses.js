// A button acts once, and only on what a person was aiming at.
//
// A button that changes something has `data-acts-on`, which names its subject. A click on one is
// dropped if it is the second of a double click, or if a button for another subject was in that
// place a moment ago: nobody can have read the new one yet. The keyboard is never affected.

const SETTLE_MS = 600;
const DOUBLE_TAP_MS = 350;
const SAME_SPOT_PX = 24;

/** @typedef {{subject: string, box: DOMRect}} Place in the window's coordinates */

/** @type {(Place & {leftAt: number})[]} */
let vacated = [];
let lastPress = { at: -Infinity, x: 0, y: 0 };

/** Nobody can be aiming at what moves behind a dialog. @returns {Map<Element, Place>} */
function places() {
  const front = [...document.querySelectorAll("dialog:modal")].at(-1) ?? document;
  return new Map(
    [...front.querySelectorAll("[data-acts-on]")].map((button) => [
      button,
      { subject: button.getAttribute("data-acts-on") ?? "", box: button.getBoundingClientRect() },
    ]),
  );
}

/** Only what a drawing moves counts: whoever scrolls expects things to move. @param {() => void} draw */
export function notingMovedButtons(draw) {
  const before = places();
  draw();
  const after = places();
  const now = performance.now();
  vacated = vacated.filter(({ leftAt }) => now - leftAt < SETTLE_MS);
  for (const [button, was] of before) {
    const is = after.get(button);
    if (is?.subject !== was.subject || is.box.x !== was.box.x || is.box.y !== was.box.y)
      vacated.push({ ...was, leftAt: now });
  }
}

/** @param {() => void} onMoved called when a click is dropped because the buttons moved */
export function watchPresses(onMoved) {
  /** @param {MouseEvent} event */
  const judge = (event) => {
    const { target, detail: clicks, clientX: x, clientY: y } = event;
    if (!(target instanceof Element) || clicks === 0) return;
    const now = performance.now();
    const subject = target.closest("[data-acts-on]")?.getAttribute("data-acts-on");
    // Not every phone counts the taps of a double tap.
    const isTap = event instanceof PointerEvent && event.pointerType === "touch";
    const soon = now - lastPress.at < (clicks > 1 ? 2 * SETTLE_MS : isTap ? DOUBLE_TAP_MS : 0);
    const repeated = soon && Math.hypot(x - lastPress.x, y - lastPress.y) < SAME_SPOT_PX;
    const moved =
      subject != null &&
      vacated.some(
        (was) => was.subject !== subject && now - was.leftAt < SETTLE_MS && holds(was.box, x, y),
      );
    if (repeated || subject != null) lastPress = { at: now, x, y };
    if (!repeated && !moved) return;
    event.preventDefault();
    event.stopPropagation();
    if (!repeated) onMoved();
  };
  addEventListener("click", judge, { capture: true });
}

/** @param {DOMRect} box @param {number} x @param {number} y */
const holds = (box, x, y) => x >= box.left && x <= box.right && y >= box.top && y <= box.bottom;
