// Any number of changes cost one drawing a frame, and none in a hidden tab.

// Streaming text reads as smooth at 30 frames a second, for half the work of 60.
const STREAM_GAP_MS = 25;

let draw = () => {};
let requested = false;
let drawnAt = 0;
let delayed = 0;

/** @param {() => void} drawPage */
export function onFrame(drawPage) {
  draw = drawPage;
}

export function redraw() {
  if (requested) return;
  requested = true;
  requestAnimationFrame(() => {
    requested = false;
    drawnAt = performance.now();
    draw();
  });
}

/** Redraw for data that keeps arriving, rather than for something that a person did. */
export function redrawSoon() {
  const waitMs = drawnAt + STREAM_GAP_MS - performance.now();
  if (waitMs <= 0) redraw();
  else if (!delayed) {
    delayed = window.setTimeout(() => {
      delayed = 0;
      redraw();
    }, waitMs);
  }
}
