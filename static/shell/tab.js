// The tab's title and icon tell how many runs need a person, even while the tab is hidden.

import { withProject } from "../lib/page.js";

const link = /** @type {HTMLLinkElement} */ (document.querySelector("link[rel=icon]"));
const plainIcon = link.href;

/** @param {string} view @param {number} needs @param {boolean} cutOff */
export function labelTab(view, needs, cutOff) {
  const prefix = cutOff ? "(offline) " : needs ? `(${needs}) ` : "";
  const title = `${prefix}${withProject(view)} · Livehub`;
  if (title === document.title) return;
  document.title = title;
  const badge = needs > 9 ? "9+" : String(needs);
  const href = cutOff ? badgeIcon("?", "#6b7080") : needs ? badgeIcon(badge, "#d9480f") : plainIcon;
  if (link.href !== href) link.href = href;
}

/** @param {string} text @param {string} colour */
function badgeIcon(text, colour) {
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="${colour}"/><text x="16" y="24" fill="#fff" font-family="sans-serif" font-size="22" font-weight="700" text-anchor="middle">${text}</text></svg>`;
  return `data:image/svg+xml,${encodeURIComponent(svg)}`;
}
