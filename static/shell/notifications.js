// Desktop notifications, for those who ask for them.

import { toast } from "../components/overlay.js";
import { look } from "../components/status.js";
import { redraw } from "../lib/frame.js";
import { root, runPath, withProject } from "../lib/page.js";
import { remembered } from "../lib/remembered.js";
import { navigate } from "../lib/router.js";
import { spelt } from "../lib/spelling.js";
import { agentNameOf } from "../store/folders.js";

const SETTING = "livehub.notifications";
// A storm of alerts must not become a storm of notifications.
const QUIET_MS = 5000;

let on = "Notification" in window && Notification.permission === "granted" && remembered(SETTING);
let notifiedAt = -Infinity;
/** By alert. @type {Map<string, Notification>} */
const showing = new Map();

export const notificationsOn = () => on;

export async function toggleNotifications() {
  const allowed =
    on || ("Notification" in window && (await Notification.requestPermission()) === "granted");
  if (!allowed) return toast("The browser does not allow notifications from this page.");
  on = !on;
  remembered(SETTING, on);
  toast(
    on ? "Alerts will notify you while this tab is in the background." : "Notifications are off.",
  );
  redraw();
}

/** @param {Alert[]} changed the alerts of one delta */
export function notify(changed) {
  // One that stayed would go on asking for an answer that somebody has given.
  for (const { id, state } of changed) {
    if (state !== "resolved") continue;
    showing.get(id)?.close();
    showing.delete(id);
  }
  if (!on || document.hasFocus() || performance.now() - notifiedAt < QUIET_MS) return;
  const alert = changed.find(
    (one) => one.state === "firing" && !one.silenced && !one.acknowledgedAtMs,
  );
  if (!alert) return;
  notifiedAt = performance.now();
  const title = `${look(alert.kind).word}: ${agentNameOf(alert.run, alert.agent ?? alert.source)}`;
  const body = alert.title ? `${alert.title}\n${alert.message}` : alert.message;
  // The tag stops several tabs from each showing the same alert.
  const tag = root.pathname + alert.id;
  const notification = new Notification(withProject(spelt(title)), { body: spelt(body), tag });
  showing.set(alert.id, notification);
  notification.onclick = () => {
    focus();
    navigate(alert.run ? runPath(alert.run, alert.call) : "./");
  };
}
