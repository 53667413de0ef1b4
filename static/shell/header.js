import { iconButton } from "../components/controls.js";
import { icon } from "../components/icon.js";
import { openDialog } from "../components/overlay.js";
import { h } from "../lib/dom.js";
import { compact, moment } from "../lib/format.js";
import { SHORTCUTS } from "../lib/keys.js";
import { hasProjects, isSecured, mayOperate, version } from "../lib/page.js";
import { attention } from "../store/attention.js";
import { hub } from "../store/hub.js";
import { projectError } from "../store/projects.js";
import { account, projectSwitch } from "./account.js";
import { blocksButton } from "./blocks.js";
import { notificationsOn, toggleNotifications } from "./notifications.js";

/** @param {{path: string, title: string}[]} tabs @param {string} current @param {boolean} paused */
export function header(tabs, current, paused) {
  const { unseen } = attention(hub.latest);
  const links = tabs.map(({ path, title }) =>
    h(
      "a",
      { href: `./${path}`, "aria-current": path === current && "page" },
      title,
      path === "" &&
        (unseen
          ? h("span.badge.lit", { title: "Incidents and waits that need you" }, compact(unseen))
          : h("span.badge", { title: "Nothing needs you" }, icon("check"))),
    ),
  );
  return h(
    "header.top",
    null,
    h(
      "a.brand",
      { href: "./", "aria-label": "Livehub" },
      h("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 }),
      h("span.brand-name", null, "Livehub"),
    ),
    hasProjects && projectSwitch(current === "projects"),
    h("nav", { "aria-label": "Views" }, links),
    h(
      "div.top-tools",
      null,
      hub.demo &&
        h(
          "span.tag",
          { title: "These agents are simulated by livehub demo" },
          "Simulated",
          h("span.wide-only", null, " agents"),
        ),
      !mayOperate && h("span.tag.wide-only", null, "Read only"),
      linkState(paused),
      blocksButton(),
      iconButton(
        hub.paused ? "play" : "pause",
        hub.paused ? "Resume updates" : "Pause updates",
        () => hub.togglePause(),
      ),
      iconButton("bell", "Desktop notifications", toggleNotifications, {
        "aria-pressed": String(notificationsOn()),
      }),
      iconButton("keys", "Keyboard shortcuts", showShortcuts, { class: "wide-only" }),
      isSecured && account(),
    ),
  );
}

/** @param {boolean} paused */
function linkState(paused) {
  const [tone, word] = {
    connecting: ["quiet", "Connecting"],
    lost: ["bad", "Reconnecting"],
    live: paused ? ["warn", "Paused"] : ["good", "Connected"],
  }[hub.link];
  return h("span.link-state", { role: "status", "data-tone": tone }, word);
}

/** @param {Maybe<Error>} staleness @param {boolean} paused */
export function banners(staleness, paused) {
  /** @param {string} tone @param {import("../components/icon.js").IconName} shape @param {string} text */
  const banner = (tone, shape, text) =>
    h("p.banner", { key: shape, role: "alert", "data-tone": tone }, icon(shape), text);
  const since = hub.heardAtMs
    ? ` This is how things stood at ${moment(hub.heardAtMs, hub.now())}.`
    : "";
  const down = projectError();
  const cause = down ? `This project is unavailable (${down}).` : "The hub cannot be reached.";
  return [
    hub.link === "lost" && banner("bad", "lost", `${cause}${since} Trying again…`),
    hub.link === "live" &&
      hub.problem &&
      banner("bad", "warning", `The hub is unhealthy: ${hub.problem}`),
    hub.link === "live" &&
      !hub.problem &&
      staleness &&
      banner("warn", "info", `Some of this is out of date. ${staleness.message}`),
    paused &&
      h(
        "button.paused-sign",
        { type: "button", onclick: () => hub.togglePause() },
        icon("play"),
        `Paused at ${moment(hub.now(), hub.now())}. Click to catch up`,
      ),
    hub.warning && banner("warn", "warning", hub.warning),
  ];
}

export function showShortcuts() {
  /** @param {string[]} keys */
  const caps = (keys) =>
    keys.map((key, i) => [i > 0 && (/\d/.test(key) ? "to" : "and"), h("kbd", null, key)]);
  openDialog("Keyboard shortcuts", [
    h(
      "dl.shortcuts",
      null,
      SHORTCUTS.map(([keys, action]) =>
        h("div", null, h("dt", null, action), h("dd", null, caps(keys))),
      ),
    ),
    h("p.muted", null, `Livehub ${version}`),
  ]);
}
