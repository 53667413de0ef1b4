// The blocks in force. They follow the hub even while the view is paused.

import { redraw } from "../lib/frame.js";

/** @type {Block[]} */
let blocks = [];

/** Newest first. */
export const blocksInForce = () => blocks;

/** @param {Frame} frame */
export function hearBlocks(frame) {
  if (!("blocks" in frame) || !frame.blocks) return;
  blocks = frame.blocks;
  redraw();
}
