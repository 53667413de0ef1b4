import { h } from "../../lib/dom.js";
import { icon } from "../icon.js";

/** Downloads the whole session that a run is in. @param {RunSummary} run */
export const trajectoryLink = (run) =>
  h(
    "a.button",
    {
      href: `api/runs/${encodeURIComponent(run.id)}/trajectory?withContent=true`,
      download: `${run.id}.json`,
      "aria-label": "Download trajectory",
    },
    icon("download"),
    h("span.wide-label", null, "Download trajectory"),
  );
