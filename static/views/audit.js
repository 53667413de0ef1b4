// Audit: who did what, for admins.

import { empty, name, pending, table, time } from "../components/content.js";
import { filterChip, filterMenu, moreButton } from "../components/controls.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { isAdmin, runPath, withQuery } from "../lib/page.js";
import { hrefWith, navigate, param } from "../lib/router.js";
import { Pages } from "../store/remote.js";

const REFRESH_MS = 3000;
const FILTERS = ["by", "action", "target"];
// Each chooses every action that begins with it.
const KINDS = [
  ["", "Any action"],
  ["command", "Commands"],
  ["alert", "Alerts"],
  ["incident", "Incidents"],
  ["silence", "Silences"],
  ["block", "Blocks"],
  ["rule", "Rules"],
  ["run", "Deletions"],
  ["backup", "Backups"],
  ["reload", "Reloads"],
  ["sign_in", "Sign-ins"],
  ["sign_out", "Sign-outs"],
];

/** @param {string} action */
const inWords = (action) => words(action).replace(".", ": ");

/** @param {AuditEntry} entry */
function targetLink({ action, target }) {
  const href = action.startsWith("command.") ? runPath(target) : hrefWith({ target });
  return h("a.mono.muted", { href, "data-item": true }, name(target));
}

/** @type {import("../components/content.js").Column<AuditEntry>[]} */
const COLUMNS = [
  ["Who", ({ by }) => h("a.row-link", { href: hrefWith({ by }) }, name(by)), "name-column"],
  ["Did", ({ action }) => name(inWords(action)), "action-column"],
  ["To", targetLink, "main-column"],
  ["When", ({ atMs }) => time(atMs), "time-column"],
];

/** @param {AuditEntry[]} entries */
function list(entries) {
  if (entries.length) {
    return table("Audit log", COLUMNS, entries, (one) => ({ key: `${one.atMs} ${one.target}` }));
  }
  return FILTERS.some(param)
    ? empty("search", "No entry matches", h("a", { href: "audit" }, "Clear the filters"))
    : empty("ring", "Nothing yet", "Commands, silences, deletions and sign-ins are listed here.");
}

/** @returns {import("../app.js").View} */
export function auditView() {
  /** @type {Pages<AuditEntry>} */
  const entries = new Pages("entries", REFRESH_MS);

  function draw() {
    if (!isAdmin) return empty("info", "Only an admin can read the audit log");
    const filters = Object.fromEntries(FILTERS.map((filter) => [filter, param(filter)]));
    const found = entries.read(withQuery("api/audit", filters));
    return h(
      "div.narrow-view.audit",
      null,
      h(
        "div.toolbar",
        null,
        h("h1", null, "Audit log"),
        filters.by && filterChip(`By ${filters.by}`, "by"),
        filters.target && filterChip(`To ${filters.target}`, "target"),
        filterMenu("action", "Action", KINDS),
      ),
      h("div.panel", null, found ? list(found) : pending(entries)),
      moreButton(entries),
    );
  }

  return { draw, title: () => "Audit", escape: () => navigate("audit") };
}
