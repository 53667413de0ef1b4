// A press acts only on what was at that place long enough to be read.
//
// Every button that changes something is guarded. It is armed once it has shown the same thing, in
// the same place and with no dialog over it, for READ_MS. Until then it is `aria-disabled`. A press
// counts only if the button was armed when the press began and still is, whether the press comes
// from a mouse, a finger or a key. So a double click, a held key and a list that moves all do
// nothing. Scrolling disarms nothing, since whoever scrolls sees things move.

import { redraw } from "./frame.js";

const READ_MS = 1000;
// Less than the gap between two buttons, so a shift this small brings no other under a finger.
const SAME_PLACE_PX = 5;

/**
 * @typedef {object} Guard
 * @property {string[]} shows what the button does, and all that a person reads before pressing it
 * @property {boolean} spent whether it has nothing to do, however long it stays
 * @property {number} since when it came to be as it is; Infinity while it is spent or covered
 * @property {number} armedAt Infinity until it is armed
 * @property {{x: number, y: number}} drift how far the page has moved it since then
 */

/** @type {WeakMap<Element, Guard>} */
const guards = new WeakMap();
const disarmed = () => ({ since: Infinity, armedAt: Infinity, drift: { x: 0, y: 0 } });
let armingTimer = 0;

/**
 * The props of a guarded button.
 * @param {string} subject what it acts on @param {string[]} shows @param {boolean} spent
 */
export function guarded(subject, shows, spent) {
  const now = { shows: [subject, ...shows], spent };
  /** @param {Element} button */
  function ref(button) {
    const was = guards.get(button);
    if (was?.spent === spent && now.shows.every((text, i) => text === was.shows[i])) return;
    guards.set(button, { ...now, ...disarmed() });
    // Unlike `disabled`, this lets the button keep the focus.
    button.ariaDisabled = "true";
  }
  return { "data-acts-on": subject, ref };
}

const guardedButtons = () => [...document.querySelectorAll("[data-acts-on]")];

/** Make a change to the page, and disarm the buttons that it moves. @param {() => void} change */
export function guardingPresses(change) {
  const before = new Map(guardedButtons().map((one) => [one, one.getBoundingClientRect()]));
  change();
  const after = new Map(guardedButtons().map((one) => [one, one.getBoundingClientRect()]));
  const front = [...document.querySelectorAll("dialog:modal")].at(-1) ?? document;
  const now = performance.now();
  let nextDue = Infinity;
  for (const [button, box] of after) {
    const guard = /** @type {Guard} */ (guards.get(button));
    const was = before.get(button) ?? box;
    guard.drift.x += box.x - was.x;
    guard.drift.y += box.y - was.y;
    const canAct = !guard.spent && front.contains(button);
    if (!canAct || Math.hypot(guard.drift.x, guard.drift.y) > SAME_PLACE_PX)
      Object.assign(guard, disarmed());
    if (canAct) guard.since = Math.min(guard.since, now);
    const due = guard.since + READ_MS;
    if (due <= now) guard.armedAt = Math.min(guard.armedAt, now);
    else nextDue = Math.min(nextDue, due);
    const state = due <= now ? null : "true";
    if (button.ariaDisabled !== state) button.ariaDisabled = state;
  }
  clearTimeout(armingTimer);
  if (nextDue < Infinity) armingTimer = window.setTimeout(redraw, nextDue - now);
}

/** @param {() => void} onEarly called when a press came before its button was armed */
export function watchPresses(onEarly) {
  // An event's own time is when the person acted, however long a busy page took to hear of it.
  let pointerDownAt = 0;
  /** @type {Maybe<number>} */
  let keyDownAt = null;
  const first = { capture: true };
  /** @param {PointerEvent} event */
  const pointerDown = (event) => {
    pointerDownAt = event.timeStamp;
  };
  /** @param {KeyboardEvent} event */
  const keyDown = (event) => {
    const presses = event.key === "Enter" || event.key === " ";
    if (!presses || !(event.target instanceof HTMLButtonElement)) return;
    keyDownAt = event.repeat ? -Infinity : event.timeStamp;
  };
  /** @param {MouseEvent} event */
  function judge(event) {
    // A click with no count comes from a key, or from assistive software.
    const beganAt = event.detail ? pointerDownAt : (keyDownAt ?? event.timeStamp);
    keyDownAt = null;
    const button = event.target instanceof Element && event.target.closest("[data-acts-on]");
    const guard = button && guards.get(button);
    if (!guard || guard.armedAt <= beganAt) return;
    event.preventDefault();
    event.stopPropagation();
    if (!guard.spent && event.detail < 2) onEarly();
  }
  addEventListener("pointerdown", pointerDown, first);
  addEventListener("keydown", keyDown, first);
  addEventListener("click", judge, first);

  // Whoever fills in a form has read it, and may press Enter at once.
  addEventListener("input", ({ target, timeStamp }) => {
    const form = target instanceof Element ? target.closest("form") : null;
    for (const button of guardedButtons().filter((one) => form?.contains(one))) {
      const guard = guards.get(button);
      if (guard && !guard.spent) Object.assign(guard, { since: -Infinity, armedAt: timeStamp });
    }
  });

  // Turning a phone lays everything out anew. Its height alone changes with every scroll.
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width === innerWidth) return;
    width = innerWidth;
    for (const button of guardedButtons()) Object.assign(guards.get(button) ?? {}, disarmed());
  });
}
