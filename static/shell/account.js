// The parts of the header that only a shared hub has: the project, and who is signed in.

import { facts, name } from "../components/content.js";
import { iconButton } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { openDialog, toast } from "../components/overlay.js";
import { h } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { hasProjects, isAdmin, project, role, who } from "../lib/page.js";
import { signOut } from "../lib/session.js";
import { isThisOne, isTroubled, readProjects } from "../store/projects.js";

/** @type {Record<string, string>} */
const ROLES = {
  read: "Reader: can look, but change nothing",
  operator: "Operator: can acknowledge, silence, block, change rules and send commands",
  admin: "Admin: can do everything",
};

/** @param {boolean} isOpen whether the list of projects is showing */
export function projectSwitch(isOpen) {
  const others = (readProjects() ?? []).filter((one) => isTroubled(one) && !isThisOne(one)).length;
  return h(
    "a.project-switch",
    { href: "projects", title: "Switch project", "aria-current": isOpen && "page" },
    h("span.unseen", null, "Project "),
    h("span.clip", null, project),
    icon("switch"),
    others > 0 &&
      h(
        "span.badge.lit",
        { title: "Other projects that need attention" },
        h("span.unseen", null, "Others that need attention: "),
        `+${compact(others)}`,
      ),
  );
}

export const account = () => [
  h(
    "button.account",
    { type: "button", "aria-label": `Signed in as ${who}`, title: who, onclick: showAccount },
    icon("person"),
    name(who, "account-name"),
  ),
  iconButton("leave", "Sign out", leave, { class: "sign-out" }),
];

async function leave() {
  if (!(await signOut())) toast("The hub cannot be reached, so you are still signed in.");
}

function showAccount() {
  const dialog = openDialog("Account", [
    facts([
      ["Signed in as", h("bdi", null, who)],
      ["Project", hasProjects && project],
      ["Role", ROLES[role]],
    ]),
    h(
      "div.actions",
      null,
      isAdmin && h("a.button", { href: "audit", onclick: () => dialog.close() }, "Audit log"),
      h("button.button", { type: "button", onclick: leave }, "Sign out"),
    ),
  ]);
}
