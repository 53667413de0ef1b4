// Where a search's words are in a run.

import { h } from "../../lib/dom.js";
import { rangesIn } from "../../lib/marks.js";
import { withQuery } from "../../lib/page.js";
import { param } from "../../lib/router.js";
import { line } from "../content.js";
import { icon } from "../icon.js";

/** The `item` that shows a match: "" for the run itself. @param {Match} match */
export const itemOf = ({ n, decisionId }) =>
  decisionId ? `decision-${decisionId}` : String(n ?? "");

/** A run's address, with the present search and at one of its matches. @param {ListedRun} run @param {Match} [match] */
export const matchPath = (run, match = run.matches?.[0]) =>
  withQuery(`runs/${encodeURIComponent(run.id)}`, { q: param("q"), item: match && itemOf(match) });

/** For under the run's prompt, which may show one of the matches already. @param {ListedRun} run */
export function matchLinks(run) {
  const shown = run.prompt && rangesIn(run.prompt).length > 0 && run.prompt;
  return run.matches
    ?.filter((match) => !(shown && match.snippet.startsWith(shown)))
    .map((match) => h("a.match", { href: matchPath(run, match) }, line(match.snippet)));
}

export const indexBehind = () =>
  h(
    "p.notice",
    { key: "index", role: "status", "data-tone": "warn" },
    icon("warning"),
    "The search index is behind, so some matches may be missing. It is catching up.",
  );
