import { project } from "./page.js";

/** Read a switch that this browser keeps for this project, after storing it if a value is given. @param {string} name @param {boolean} [value] */
export function remembered(name, value) {
  const key = project === "default" ? name : `${name} ${project}`;
  try {
    if (value !== undefined) localStorage.setItem(key, String(value));
    return localStorage.getItem(key) === "true";
  } catch {
    // Storage is blocked, so the choice lasts for this visit.
    return false;
  }
}
