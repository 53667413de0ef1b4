import { h } from "../lib/dom.js";
import { sum } from "../lib/format.js";

const WIDTH = 120;
const HEIGHT = 28;
const POINTS = 30;

/** @param {number[]} steps @param {import("./status.js").Tone} tone */
export function sparkline(steps, tone) {
  const size = Math.ceil(steps.length / POINTS) || 1;
  const values = [];
  for (let end = steps.length; end >= size; end -= size)
    values.unshift(sum(steps.slice(end - size, end)));
  const top = Math.max(...values) || 1;
  const pitch = WIDTH / values.length;
  const bars = values.map((value, i) => {
    const height = value && Math.max(2, (value / top) * HEIGHT);
    return `M${(i * pitch).toFixed(1)} ${HEIGHT}v-${height.toFixed(1)}h${(pitch * 0.7).toFixed(1)}V${HEIGHT}Z`;
  });
  return h(
    "svg.sparkline",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      "data-tone": tone,
      "aria-hidden": "true",
    },
    h("path", { d: bars.join("") }),
  );
}
