// Any number of changes cost one drawing a frame, and none in a hidden tab.

let draw = () => {};
let requested = false;

/** @param {() => void} drawPage */
export function onFrame(drawPage) {
  draw = drawPage;
}

export function redraw() {
  if (requested) return;
  requested = true;
  requestAnimationFrame(() => {
    requested = false;
    draw();
  });
}
