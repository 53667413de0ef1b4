import { h } from "../../lib/dom.js";
import { cause } from "../../lib/errors.js";
import { ago, duration } from "../../lib/format.js";
import { runPath } from "../../lib/page.js";
import { argsLine } from "../../lib/tool-args.js";
import { hub } from "../../store/hub.js";
import { block, line } from "../content.js";
import { statusIcon } from "../status.js";

/**
 * Tool calls, each a link to its place in its run. One that was posted with no run opens in place.
 * @param {Execution[]} calls @param {(call: Execution) => string} title @param {string} [state] of them all
 */
export function executionList(calls, title, state) {
  /** @param {Execution} call */
  const summary = (call) => [
    statusIcon(state ?? (call.success ? "ok" : "error")),
    line(title(call), "who"),
    h("span.when", null, `${duration(call.durationMs)} · ${ago(call.atMs, hub.now())}`),
    line(call.error ? cause(call.error) : argsLine(call.input), "note"),
  ];
  /** @param {Execution} call */
  const item = (call) =>
    h(
      "li",
      { key: call.id },
      call.run
        ? h("a", { href: runPath(call.run, call.call), "data-item": true }, summary(call))
        : h(
            "details",
            null,
            h("summary", null, summary(call)),
            block("Error", call.error, "error"),
            block("Input", call.input),
            block("Output", call.output),
          ),
    );
  return h("ul.link-list", { "data-steady": "executions" }, calls.map(item));
}
