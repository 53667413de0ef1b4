// Projects: which of them need attention, and the way into each.

import { empty, line, name, pending, table } from "../components/content.js";
import { searchBox } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { projectUrl } from "../lib/page.js";
import { navigate, param } from "../lib/router.js";
import { holdOf, SteadyOrder } from "../lib/steady.js";
import { isThisOne, isTroubled, projectList, readProjects } from "../store/projects.js";

const LABEL = "Projects";

/** @param {Maybe<number>} value null while the project is not open */
const figure = (value) =>
  h("span", { class: !value && "muted" }, value === null ? "–" : count(value));

/** @param {ProjectStatus} one */
function state(one) {
  /** @type {[string, import("../components/icon.js").IconName, string]} */
  let look = ["quiet", "check", "Nothing needs you"];
  if (one.error !== null) look = ["bad", "failed", "Unhealthy"];
  else if (one.needsAttention) look = ["warn", "warning", "Needs attention"];
  const [tone, shape, word] = look;
  return h("span.status", { "data-tone": tone }, icon(shape), word);
}

/** @param {ProjectStatus} one */
const identity = (one) => [
  h(
    "a.row-link",
    { href: projectUrl(one.name), rel: "external", "data-item": true },
    name(one.name),
    isThisOne(one) && h("span.tag", null, "Current"),
  ),
  h("div.project-state", null, state(one), one.error && line(one.error, "muted")),
];

/** @type {import("../components/content.js").Column<ProjectStatus>[]} */
const COLUMNS = [
  ["Project", identity, "project-column"],
  ["Your role", (one) => h("span.muted", null, words(one.role)), "status-column minor"],
  ["Running", (one) => figure(one.running), "number"],
  ["Waiting", (one) => figure(one.waiting), "number"],
  ["Alerts", (one) => figure(one.alertsFiring), "number"],
];

/** @param {ProjectStatus} a @param {ProjectStatus} b */
const byUrgency = (a, b) =>
  Number(b.error !== null) - Number(a.error !== null) ||
  Number(isTroubled(b)) - Number(isTroubled(a)) ||
  a.name.localeCompare(b.name);

/** @returns {import("../app.js").View} */
export function projectsView() {
  /** @type {SteadyOrder<ProjectStatus & {key: string}>} */
  const order = new SteadyOrder();
  let searched = "";

  /** @param {ProjectStatus[]} all */
  function list(all) {
    const wanted = param("q").trim().toLowerCase();
    const found = all.filter((one) => one.name.includes(wanted)).sort(byUrgency);
    const isHeld = holdOf(LABEL) && wanted === searched;
    searched = wanted;
    const rows = order.arrange(
      found.map((one) => ({ ...one, key: one.name })),
      isHeld,
    );
    if (!rows.length) return empty("search", "No project matches");
    return table(LABEL, COLUMNS, rows, (one) => ({ key: one.name }));
  }

  function draw() {
    const all = readProjects();
    return h(
      "div.narrow-view",
      { class: projectList.error && "stale" },
      h("div.toolbar", null, h("h1", null, LABEL), searchBox("Find a project")),
      h("div.panel", null, all ? list(all) : pending(projectList)),
    );
  }

  return {
    draw,
    title: () => LABEL,
    ignoresPause: true,
    ignoresLink: true,
    escape: () => navigate("./"),
  };
}
