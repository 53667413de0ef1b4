// Acknowledging and silencing an alert, or a whole incident.

import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { hub } from "../../store/hub.js";
import { actionButton } from "../action-button.js";
import { name } from "../content.js";
import { icon } from "../icon.js";
import { attempt } from "../overlay.js";
import { silenceIncident, silenceLike } from "./silence-form.js";

/**
 * @param {Alert} alert
 * @param {{incident?: Incident, gone?: boolean, look?: string}} [options] with an incident, they act on all of it
 */
export function alertActions(alert, { incident, gone = false, look = "small" } = {}) {
  const { id, acknowledgedAtMs, silenced } = incident ?? alert;
  const list = incident ? "incidents" : "alerts";
  const seen = acknowledgedAtMs != null;
  // Acknowledging a "Your turn" also resolves it.
  const [verb, done] =
    alert.kind === "your_turn" ? ["Dismiss", "Dismissed"] : ["Acknowledge", "Acknowledged"];
  async function acknowledge() {
    const now = await api(`api/${list}/${encodeURIComponent(id)}/acknowledge`, "POST");
    if (!incident) hub.showWhilePaused(now);
    return now.acknowledgedAtMs == null ? "It had already resolved." : done;
  }
  // A paused view may show what has since resolved.
  const over = gone || !hub.latest[list].has(id);
  /**
   * @param {import("../icon.js").IconName} shape @param {string} label
   * @param {() => unknown} act @param {boolean} spent
   */
  const button = (shape, label, act, spent) =>
    actionButton(
      incident?.id ?? alert.run ?? id,
      [icon(shape), h("span.button-word", null, label)],
      act,
      { spent: spent || over, shows: [id], look, label },
    );
  const silence = () => (incident ? silenceIncident(incident) : silenceLike(alert));
  return [
    button("seen", seen ? done : verb, () => attempt(acknowledge(), String), seen),
    button("mute", silenced ? "Silenced" : "Silence", silence, silenced),
  ];
}

/** @param {Alert | Incident} seen */
export const whoAcknowledged = ({ acknowledgedBy }) =>
  acknowledgedBy && name(`Acknowledged by ${acknowledgedBy}`, "note");
