import { actionButton } from "../../components/action-button.js";
import { incidentPath } from "../../components/alerts/incident.js";
import { newSilence } from "../../components/alerts/silence-form.js";
import { name, prose, sectionHead, tally } from "../../components/content.js";
import { attempt } from "../../components/overlay.js";
import { kindName } from "../../components/status.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { elapsed } from "../../lib/format.js";
import { hub } from "../../store/hub.js";
import { Remote } from "../../store/remote.js";

export function silenceList() {
  /** @type {Remote<SilenceList>} */
  const remote = new Remote(3000);
  return () => {
    const silences = remote.read("api/silences")?.silences;
    return (
      silences && [
        sectionHead(
          ["Silences", tally(silences.length)],
          actionButton(null, "New silence", newSilence),
        ),
        h(
          "div.panel",
          { key: "silences" },
          silences.length
            ? h("ul.stack", { "aria-label": "Silences" }, silences.map(item))
            : h("p.nothing", null, "No silence is in force."),
        ),
      ]
    );
  };
}

/** @param {Silence} silence */
function item({ id, matchers, comment, endsAtMs, by }) {
  const end = () =>
    attempt(api(`api/silences/${encodeURIComponent(id)}`, "DELETE"), "Silence ended");
  return h(
    "li",
    { key: id },
    h(
      "div.pair",
      null,
      h("div.matchers", null, Object.entries(matchers).map(matcherTag)),
      actionButton(id, "End", end),
    ),
    prose(
      [`${elapsed(endsAtMs - hub.now())} left`, by && `by ${by}`, comment]
        .filter(Boolean)
        .join(" · "),
      "note",
    ),
  );
}

/** @param {[string, string]} matcher */
function matcherTag([field, pattern]) {
  if (field === "incidentId") {
    const title = hub.shown.incidents.get(pattern)?.title ?? "An incident that has resolved";
    return h("a.tag.clip", { href: incidentPath(pattern), title }, title);
  }
  if (field === "kind") return name(pattern === "*" ? "Any kind" : kindName(pattern), "tag");
  return name(`${field.replace(/Id$|Name$/, "")}: ${pattern}`, "tag");
}
