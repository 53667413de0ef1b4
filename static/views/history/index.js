// History: search and filter past runs.

import { empty, line, name, pending, table, time } from "../../components/content.js";
import { filterChip, filterMenu, moreButton, searchBox } from "../../components/controls.js";
import { icon } from "../../components/icon.js";
import { runTime } from "../../components/run-time.js";
import { look, status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { compact, count, DAY, HOUR, MINUTE, moment, money } from "../../lib/format.js";
import { runPath, withQuery } from "../../lib/page.js";
import { navigate, numberParam, param } from "../../lib/router.js";
import { hub } from "../../store/hub.js";
import { Pages, Remote } from "../../store/remote.js";
import { histogram } from "./histogram.js";

const STATUSES = [
  "running",
  "waiting",
  "idle",
  "completed",
  "failed",
  "cancelled",
  "interrupted",
  "lost",
];
const CHIPS = { source: "Source", sessionId: "Session", runId: "Run id" };
const RANGES = new Map([
  ["15m", { ms: 15 * MINUTE, text: "Last 15 minutes" }],
  ["1h", { ms: HOUR, text: "Last hour" }],
  ["24h", { ms: DAY, text: "Last 24 hours" }],
  ["7d", { ms: 7 * DAY, text: "Last 7 days" }],
]);

/** @type {import("../../components/content.js").Column<RunSummary>[]} */
const COLUMNS = [
  ["Status", (run) => status(run.status), "status-column"],
  [
    "Agent",
    (run) =>
      h(
        "a.row-link",
        { href: runPath(run.id), "data-item": true },
        run.parentId && icon("child"),
        name(run.agent),
      ),
    "name-column",
  ],
  ["Prompt", (run) => line(run.prompt ?? run.name ?? run.runId), "main-column"],
  [
    "Result",
    (run) => line(run.error ?? run.outcome ?? run.output ?? run.endReason, "muted"),
    "extra",
  ],
  ["Calls", (run) => count(run.llmCalls + run.toolCalls), "number minor"],
  ["Tokens", (run) => compact(run.usage.input + run.usage.output), "number minor"],
  ["Cost", (run) => money(run.costUsd), "number minor"],
  ["Time", (run) => runTime(run, hub.now()), "number minor"],
  ["Started", (run) => time(run.startedAtMs), "time-column"],
];

/** @returns {import("../../app.js").View} */
export function historyView() {
  /** @type {Pages<RunSummary>} */
  const runs = new Pages("runs", 5000);
  /** @type {Remote<RunHistogram>} */
  const counts = new Remote(10_000);
  /** @type {Remote<{historySinceMs?: number}>} */
  const health = new Remote(10 * MINUTE);
  const chart = histogram();
  /** @type {Remote<{agents: string[]}>} */
  const names = new Remote(30_000);
  /** A range starts when it is chosen: one that slid would reload the list for ever. */
  let range = { key: "", since: /** @type {Maybe<number>} */ (null) };

  function draw() {
    // The hub's clock is known only from its first frame.
    const key = `${param("last")} ${hub.heardAtMs > 0}`;
    if (range.key !== key) {
      const chosen = RANGES.get(param("last"));
      range = { key, since: chosen ? Math.round(hub.now() - chosen.ms) : null };
    }
    const filters = {
      ...Object.fromEntries(
        ["agent", "status", ...Object.keys(CHIPS)].map((one) => [one, param(one)]),
      ),
      // The word being typed is not whole yet.
      q: param("q")
        .replace(/[\p{L}\p{N}]$/u, "$&*")
        .trim(),
      since: numberParam("since") ?? range.since,
      until: numberParam("until"),
    };
    const path = withQuery("api/runs", filters);
    const found = runs.read(path);
    const joinedAtMs = health.read("healthz")?.historySinceMs;
    // The rows may show an agent that is new, or beyond the hub's limit.
    const agents = new Set(names.read("api/agents")?.agents);
    for (const run of found ?? []) agents.add(run.agent);
    return [
      h("h1.unseen", null, "History"),
      toolbar([...agents].sort()),
      joinedAtMs != null &&
        h(
          "p.notice",
          { "data-tone": "quiet" },
          icon("info"),
          `This node joined its cluster late, so it has no history from before ${moment(joinedAtMs, hub.now())}.`,
        ),
      chart(counts.read(withQuery("api/runs/histogram", filters))),
      h("div.panel", null, found ? results(found, path !== "api/runs") : pending(runs)),
      moreButton(runs),
    ];
  }

  return { draw, escape: () => navigate("history") };
}

/** @param {RunSummary[]} runs @param {boolean} filtered */
function results(runs, filtered) {
  if (runs.length) return table("Runs", COLUMNS, runs, (run) => ({ key: run.id }));
  if (filtered)
    return empty("search", "No run matches", h("a", { href: "history" }, "Clear the filters"));
  return empty(
    "ring",
    "No runs yet",
    h("a", { href: "connect" }, "Connect an agent"),
    ", and its runs are kept here.",
  );
}

/** @param {string[]} agents */
function toolbar(agents) {
  const [since, until] = [numberParam("since"), numberParam("until")];
  const picked = `${since === null ? "The start" : moment(since, hub.now())} to ${until === null ? "now" : moment(until, hub.now())}`;
  return h(
    "div.toolbar",
    null,
    searchBox("Search prompts, answers and tools"),
    filterMenu("agent", "Agent", [["", "Any agent"], ...agents.map((agent) => [agent, agent])]),
    filterMenu("status", "Status", [
      ["", "Any status"],
      ...STATUSES.map((state) => [state, look(state).word]),
    ]),
    since === null && until === null
      ? filterMenu("last", "Time range", [
          ["", "Any time"],
          ...[...RANGES].map(([key, { text }]) => [key, text]),
        ])
      : filterChip(picked, "since", "until"),
    Object.entries(CHIPS).map(
      ([key, label]) => param(key) && filterChip(`${label}: ${param(key)}`, key),
    ),
  );
}
