import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { preview } from "../lib/json.js";
import { runPath } from "../lib/page.js";
import { line } from "./content.js";
import { statusIcon } from "./status.js";

/** Finished tool calls, each a link to its run. @param {Execution[]} calls @param {(call: Execution) => string} title */
export function executionList(calls, title) {
  /** @param {Execution} call */
  const item = (call) =>
    h(
      "li",
      { key: call.id },
      h(
        "a",
        { href: call.run && runPath(call.run) },
        statusIcon(call.success ? "ok" : "error"),
        line(title(call), "who"),
        h("span.when", null, duration(call.durationMs)),
        line(call.error ?? preview(call.input), "note"),
      ),
    );
  return h("ul.link-list", { "data-steady": "executions" }, calls.map(item));
}
