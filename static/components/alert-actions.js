import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hub } from "../store/hub.js";
import { actionButton } from "./action-button.js";
import { icon } from "./icon.js";
import { attempt } from "./overlay.js";
import { silenceLike } from "./silence-form.js";

/** @param {Alert} alert @param {boolean} [gone] @param {Alert[]} [group] all the alerts that it stands for @param {string} [look] */
export function alertActions(alert, gone = false, group = [alert], look = "small") {
  const unseen = group.filter((one) => one.acknowledgedAtMs == null);
  const seen = unseen.length === 0;
  // Acknowledging a "Your turn" also resolves it.
  const [verb, done] =
    alert.kind === "your_turn" ? ["Dismiss", "Dismissed"] : ["Acknowledge", "Acknowledged"];
  async function acknowledgeAll() {
    let marked = false;
    for (const { id } of unseen) {
      /** @type {Alert} */
      const now = await api(`api/alerts/${encodeURIComponent(id)}/acknowledge`, "POST");
      hub.showWhilePaused(now);
      marked ||= now.acknowledgedAtMs != null;
    }
    return marked ? done : "It had already resolved.";
  }
  // A paused view may show an alert that has since resolved.
  const over = gone || !group.some(({ id }) => hub.latest.alerts.has(id));
  const subject = alert.run ?? alert.id;
  /** @param {import("./icon.js").IconName} shape @param {string} word */
  const face = (shape, word) => [icon(shape), h("span.button-word", null, word)];
  return [
    actionButton(
      subject,
      face("seen", seen ? done : verb),
      () => attempt(acknowledgeAll(), String),
      {
        spent: seen || over,
        shows: [alert.id],
        look,
        label: seen ? done : verb,
      },
    ),
    actionButton(
      subject,
      face("mute", alert.silenced ? "Silenced" : "Silence"),
      () => silenceLike(group.length > 1 ? { ...alert, runId: null } : alert),
      {
        spent: alert.silenced || over,
        shows: [alert.id],
        look,
        label: alert.silenced ? "Silenced" : "Silence",
      },
    ),
  ];
}
