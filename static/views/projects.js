// Projects: which of them need attention, the way into each, and a cluster's nodes.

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

/** @type {import("../components/content.js").Column<ProjectStatus>} */
const WHERE = ["Nodes", (one) => list(one.nodes ?? []), "list-column minor"];

/** @param {string[]} names */
const list = (names) => h("span.muted", null, names.join(", ") || "None");

/** @param {NodeStatus} node */
const nodeIdentity = (node) => [
  name(node.name),
  h(
    "div.project-state",
    null,
    h(
      "span.status",
      { "data-tone": node.alive ? "quiet" : "bad" },
      icon(node.alive ? "check" : "failed"),
      node.alive ? "Up" : "Silent",
    ),
    h("span.muted", null, `Version ${node.version}`),
  ),
];

/** @param {NodeStatus} node */
const held = (node) =>
  list(
    Object.entries(node.projects).map(([project, copy]) =>
      copy === "whole" ? project : `${project} (${copy})`,
    ),
  );

/** @type {import("../components/content.js").Column<NodeStatus>[]} */
const NODE_COLUMNS = [
  ["Node", nodeIdentity, "project-column"],
  ["Projects", held, "list-column"],
];

/** @param {NodeStatus[]} nodes */
const nodesPanel = (nodes) => [
  h("div.toolbar.nodes-heading", null, h("h2", null, "Nodes")),
  h(
    "div.panel",
    null,
    table("Nodes", NODE_COLUMNS, nodes, (node) => ({ key: node.name })),
  ),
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
  function projectTable(all) {
    const wanted = param("q").trim().toLowerCase();
    const found = all.filter((one) => one.name.includes(wanted)).sort(byUrgency);
    const isHeld = holdOf(LABEL) && wanted === searched;
    searched = wanted;
    const rows = order.arrange(
      found.map((one) => ({ ...one, key: one.name })),
      isHeld,
    );
    if (!rows.length) return empty("search", "No project matches");
    const columns = projectList.data?.nodes ? COLUMNS.toSpliced(2, 0, WHERE) : COLUMNS;
    return table(LABEL, columns, rows, (one) => ({ key: one.name }));
  }

  function draw() {
    const all = readProjects();
    const nodes = projectList.data?.nodes;
    return h(
      "div.narrow-view",
      { class: projectList.error && "stale" },
      h("div.toolbar", null, h("h1", null, LABEL), searchBox("Find a project")),
      h("div.panel", null, all ? projectTable(all) : pending(projectList)),
      nodes && nodesPanel(nodes),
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
