/** Read a switch that this browser keeps, after storing it if a value is given. @param {string} name @param {boolean} [value] */
export function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(name, String(value));
    return localStorage.getItem(name) === "true";
  } catch {
    // Storage is blocked, so the choice lasts for this visit.
    return false;
  }
}
