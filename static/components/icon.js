import { h } from "../lib/dom.js";

const RING = "M8 2.25a5.75 5.75 0 1 0 0 11.5 5.75 5.75 0 0 0 0-11.5Z";

// Strokes on a 16 px grid.
const PATHS = {
  active: `${RING}M8 6a2 2 0 1 0 0 4 2 2 0 0 0 0-4Zm0 1.3a.7.7 0 1 0 0 1.4.7.7 0 0 0 0-1.4Z`,
  ring: RING,
  done: `${RING}M5.6 8.2l1.7 1.7 3.1-3.6`,
  failed: `${RING}M6 6l4 4m0-4-4 4`,
  waiting: `${RING}M6.6 6v4m2.8-4v4`,
  stopped: `${RING}M5.5 8h5`,
  lost: `${RING}M4 12l8-8`,
  info: `${RING}M8 7.6v3M8 5.4v.1`,
  warning: "M8 2.4 14 13H2L8 2.4ZM8 6.6v2.6M8 11v.1",
  loop: "M3 7.5a3.5 3.5 0 0 1 3.5-3.5H13m-2-2 2 2-2 2M13 8.5A3.5 3.5 0 0 1 9.5 12H3m2 2-2-2 2-2",
  decision: "M8 2.2 13.8 8 8 13.8 2.2 8 8 2.2Z",
  llm: "M8 2c.5 3.6 2.4 5.5 6 6-3.6.5-5.5 2.4-6 6-.5-3.6-2.4-5.5-6-6 3.6-.5 5.5-2.4 6-6Z",
  tool: "m3 4.5 3.5 3.5L3 11.5M8.5 12H13",
  turn: "M2.75 3.25h10.5v7.5H7.5l-2.75 2.5v-2.5h-2v-7.5Z",
  child: "M4 3v4.5A2.5 2.5 0 0 0 6.5 10H12m-2.5-2.5L12 10l-2.5 2.5",
  search: "M7 2.75a4.25 4.25 0 1 0 0 8.5 4.25 4.25 0 0 0 0-8.5Zm3.2 7.45 3.3 3.3",
  copy: "M5.75 5.75h7.5v7.5h-7.5v-7.5ZM10.25 3.5v-.75h-7.5v7.5h.75",
  check: "m3.5 8.5 3 3 6-7",
  close: "m4 4 8 8m0-8-8 8",
  download: "M8 2.5v7.5M5 7.25l3 3 3-3M3 13.25h10",
  pause: "M5.75 3.75v8.5m4.5-8.5v8.5",
  play: "M5 3.25v9.5L12.5 8 5 3.25Z",
  bell: "M4 7a4 4 0 0 1 8 0v2.5l1.25 2H2.75L4 9.5V7Zm2.75 6.75h2.5",
  mute: "M4 7a4 4 0 0 1 8 0v2.5l1.25 2H2.75L4 9.5V7Zm2.75 6.75h2.5M2.5 2.5l11 11",
  sound:
    "M2.5 6.25h2.25L8 3.5v9L4.75 9.75H2.5v-3.5ZM10.5 6a2.8 2.8 0 0 1 0 4m1.75-5.75a5.3 5.3 0 0 1 0 7.5",
  keys: "M1.75 4h12.5v8H1.75V4ZM5.5 9.75h5M4.5 6.75h.1m2.2 0h.1m2.2 0h.1m2.2 0h.1",
  cards: "M2.75 2.75H7V7H2.75V2.75ZM9.25 2.75h4V7h-4V2.75ZM2.75 9.25H7v4H2.75v-4Zm6.5 0h4v4h-4v-4Z",
  rows: "M2.5 4h11M2.5 8h11M2.5 12h11",
  leave: "M6.5 2.75H3v10.5h3.5M7 8h6.5M11 5.5 13.5 8 11 10.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
