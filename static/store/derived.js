// In a large fleet something starts or ends on every frame. Lists are then sorted and rebuilt only
// a few times a second, while the text and times in their rows stay current.
const REST_MS_AN_ITEM = 2;
const LONGEST_REST_MS = 400;

/** @typedef {import("./mirror.js").Mirror} Mirror */

/**
 * Keep what `compute` gives until the state's revision changes.
 * @template T @param {(state: Mirror) => T} compute @returns {(state: Mirror) => T}
 */
export function derived(compute) {
  /** @type {WeakMap<Mirror, {revision: number, value: T, restUntil: number}>} */
  const results = new WeakMap();
  return (state) => {
    const kept = results.get(state);
    const now = performance.now();
    if (kept && (kept.revision === state.revision || now < kept.restUntil)) return kept.value;
    const value = compute(state);
    const rest = Math.min((state.runs.size + state.alerts.size) * REST_MS_AN_ITEM, LONGEST_REST_MS);
    results.set(state, { revision: state.revision, value, restUntil: now + rest });
    return value;
  };
}
