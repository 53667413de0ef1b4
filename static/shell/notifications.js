// Desktop notifications, for those who ask for them.

import { forWhom, incidentPath } from "../components/alerts/incident.js";
import { toast } from "../components/overlay.js";
import { look } from "../components/status.js";
import { plural } from "../lib/format.js";
import { redraw } from "../lib/frame.js";
import { root, runPath, withProject } from "../lib/page.js";
import { remembered } from "../lib/remembered.js";
import { navigate } from "../lib/router.js";
import { spelt } from "../lib/spelling.js";
import { whoseAlert } from "../store/attention.js";
import { hub } from "../store/hub.js";

const SETTING = "livehub.notifications";
// Many incidents at once must not become a storm of notifications.
const QUIET_MS = 5000;

let on = "Notification" in window && Notification.permission === "granted" && remembered(SETTING);
let notifiedAt = -Infinity;
/** By incident. @type {Map<string, Notification>} */
const showing = new Map();
/** The incidents that came too soon after a notification to have had theirs. @type {string[]} */
let untold = [];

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

/** Called on every frame, heartbeats included. @param {Incident[]} news */
export function notify(news) {
  const firing = hub.latest.incidents;
  // One that stayed would go on asking for an answer that somebody has given.
  for (const [id, notification] of showing) {
    if (firing.has(id)) continue;
    notification.close();
    showing.delete(id);
  }
  untold = on && !document.hasFocus() ? [...untold, ...news.map(({ id }) => id)] : [];
  if (performance.now() - notifiedAt < QUIET_MS) return;
  const [incident, ...others] = untold
    .flatMap((id) => firing.get(id) ?? [])
    .filter((one) => !one.silenced && one.acknowledgedAtMs == null);
  untold = [];
  if (incident) show(incident, others.length);
}

/** @param {Incident} incident @param {number} others */
function show(incident, others) {
  notifiedAt = performance.now();
  const alone = incident.alerts === 1 ? hub.latest.alerts.get(incident.alertId) : undefined;
  const title = `${look(incident.kind).word}: ${alone ? whoseAlert(alone) : forWhom(incident)}`;
  const lines = [
    alone?.title,
    incident.message,
    others && `And ${plural(others, "other incident")}.`,
  ];
  const body = spelt(lines.filter(Boolean).join("\n"));
  // The tag stops several tabs from each showing the same incident.
  const tag = root.pathname + incident.id;
  const notification = new Notification(withProject(spelt(title)), { body, tag });
  showing.set(incident.id, notification);
  notification.onclick = () => {
    focus();
    // It may have grown since.
    const { alerts } = hub.latest.incidents.get(incident.id) ?? incident;
    if (alerts > 1) navigate(incidentPath(incident.id));
    else navigate(alone?.run ? runPath(alone.run, alone.call) : "./");
  };
}
