/**
 * The last steps of a path, as few as no other path ends with. Steps that tell nothing apart are
 * left out of the middle, since a name is cut at its end.
 * @param {string} path @param {string[]} all with "/" between their steps
 */
export function shortestEnding(path, all) {
  const steps = path.split("/").reverse();
  let alike = all.filter((other) => other !== path).map((other) => other.split("/").reverse());
  const shown = [];
  for (const [depth, step] of steps.entries()) {
    const stillAlike = alike.filter((other) => other[depth] === step);
    if (depth === 0 || stillAlike.length < alike.length) shown.unshift(step);
    else if (shown[0] !== "…") shown.unshift("…");
    alike = stillAlike;
    if (!alike.length) break;
  }
  return shown.join("/");
}
