/**
 * Why a target is failing now: what its latest attempt or test met. Nothing, if it is well.
 * @param {Target} target
 */
export function presentFailure({ state, last, lastTest }) {
  if (state === "ok") return null;
  const latest = lastTest && lastTest.atMs > (last?.atMs ?? 0) ? lastTest : last;
  // It takes alerts again, and the hub is still retrying some that it refused.
  return latest?.error ?? (state === "retrying" ? "some are still being retried" : null);
}
