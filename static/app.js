// Starts the page: picks the view for the address, and draws it when anything changes.

import { empty } from "./components/content.js";
import { drawDialogs, toast } from "./components/overlay.js";
import { h, render } from "./lib/dom.js";
import { passingFocus } from "./lib/focus.js";
import { onFrame, redraw, redrawSoon } from "./lib/frame.js";
import { watchKeys } from "./lib/keys.js";
import { appElement, hasProjects, isAdmin, isSecured } from "./lib/page.js";
import { restorePlace } from "./lib/place.js";
import { guardingPresses, watchPresses } from "./lib/presses.js";
import { currentPath, isRunPath, lastList, navigate, startRouter } from "./lib/router.js";
import { keepingPointedInPlace, watchPointer } from "./lib/steady.js";
import { blockBar } from "./shell/blocks.js";
import { chime } from "./shell/chime.js";
import { banners, header, showShortcuts } from "./shell/header.js";
import { notify } from "./shell/notifications.js";
import { labelTab } from "./shell/tab.js";
import { attention } from "./store/attention.js";
import { hearBlocks } from "./store/blocks.js";
import { noteFolder } from "./store/folders.js";
import { hub } from "./store/hub.js";
import { newIncidents } from "./store/news.js";
import { checkAccess } from "./store/projects.js";
import { refreshAll, takeStaleness } from "./store/remote.js";
import { alertsView } from "./views/alerts/index.js";
import { auditView } from "./views/audit.js";
import { connectView, openIfHubIsEmpty } from "./views/connect/index.js";
import { decisionsView } from "./views/decisions/index.js";
import { errorsView } from "./views/errors.js";
import { historyView } from "./views/history/index.js";
import { liveView } from "./views/live/index.js";
import { projectsView } from "./views/projects.js";
import { runView } from "./views/run/index.js";
import { sessionView } from "./views/session.js";
import { toolsView } from "./views/tools.js";
import { usageView } from "./views/usage/index.js";

/**
 * @typedef {object} View
 * @property {() => import("./lib/dom.js").Child} draw
 * @property {() => string} [title] in place of its tab's
 * @property {() => boolean} [moving] whether it shows live state, and is drawn on every delta
 * @property {boolean} [ignoresPause]
 * @property {boolean} [ignoresLink] whether it stays current while the socket is down
 * @property {() => void} [escape]
 * @property {(frame: Frame) => void} [hear] gets each frame, even while paused or hidden
 */

const TICK_MS = 250;
const TICKS_WHEN_STILL = 4;

const TABS = [
  { path: "", title: "Live", open: liveView },
  { path: "history", title: "History", open: historyView },
  { path: "usage", title: "Usage", open: usageView },
  { path: "errors", title: "Errors", open: errorsView },
  { path: "tools", title: "Tools", open: toolsView },
  { path: "decisions", title: "Decisions", open: decisionsView },
  { path: "alerts", title: "Alerts", open: alertsView },
  { path: "connect", title: "Connect", open: connectView },
];
// Alone on a laptop, there is nobody else to ask about.
if (isSecured && isAdmin) TABS.push({ path: "audit", title: "Audit", open: auditView });

let path = currentPath();
let view = open(path);
/** The view that a run was opened from, with all that it had loaded. @type {Maybe<View>} */
let listView = null;

/** @param {string} path @returns {View} */
function open(path) {
  const tab = TABS.find((one) => one.path === path);
  if (tab) return { title: () => tab.title, ...tab.open() };
  if (path === "projects") return projectsView();
  if (path === "audit") return auditView();
  if (path === "session") return sessionView();
  if (isRunPath(path)) return runView(path.slice("runs/".length));
  return { draw: () => empty("search", "There is no such page") };
}

function draw() {
  if (path === currentPath()) passingFocus(() => keepingPointedInPlace(drawView));
  else changeView();
  drawDialogs();
}

function changeView() {
  const place = isRunPath(path) ? lastList() : null;
  if (!isRunPath(path)) listView = view;
  path = currentPath();
  const resumed = place?.href === location.href ? listView : null;
  view = resumed ?? open(path);
  drawView();
  if (place && resumed) restorePlace(place, drawView);
}

function drawView() {
  const content = view.draw();
  const paused = hub.paused && !view.ignoresPause;
  render(appElement, [
    header(TABS, path, paused),
    h(
      "main",
      { key: path },
      banners(takeStaleness(), paused),
      blockBar(),
      h("div.view", { class: hub.link === "lost" && !view.ignoresLink && "stale" }, content),
    ),
  ]);
  updateTab();
}

function updateTab() {
  labelTab(view.title?.() ?? "Not found", attention(hub.latest).unseen, hub.link === "lost");
}

const isMoving = () => (!hub.paused || view.ignoresPause) && view.moving?.();

let ticks = 0;
setInterval(() => {
  if (isMoving() || ++ticks % TICKS_WHEN_STILL === 0) redraw();
  if (document.hidden) updateTab();
}, TICK_MS);

let hasHeard = false;
/** @param {Frame} frame */
function hear(frame) {
  // Every snapshot but the first stands for changes that the page missed.
  if (frame.type === "snapshot" && hasHeard && !hub.paused) refreshAll();
  hasHeard = true;
  if ("runs" in frame) frame.runs.forEach(noteFolder);
  hearBlocks(frame);
  view.hear?.(frame);
  const news = newIncidents(frame);
  notify(news);
  chime(news);
  // Even a paused view must disable the buttons whose subject has changed.
  const outdates = hub.paused && frame.type === "delta" && frame.runs.length + frame.alerts.length;
  if (frame.type === "snapshot" || isMoving() || outdates) redrawSoon();
  // A hidden tab's timers may be slowed to one a minute, but its heartbeats are not.
  if (frame.type === "heartbeat") updateTab();
}

hub.start(hear, () => (isSecured || hasProjects) && checkAccess());

onFrame(() => guardingPresses(draw));
startRouter();
watchPointer();
watchPresses(() => toast("That button had only just appeared there, so nothing was done."));
watchKeys({
  "?": showShortcuts,
  p: () => hub.togglePause(),
  Escape: () => view.escape?.(),
  ...Object.fromEntries(TABS.map((tab, i) => [i + 1, () => navigate(`./${tab.path}`)])),
});
addEventListener("scroll", redraw, { passive: true });
addEventListener("resize", redraw);
openIfHubIsEmpty();
draw();
