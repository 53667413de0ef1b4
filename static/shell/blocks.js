// The blocks in force: a bar above every view, a button in the header, and the full list.

import { actionButton } from "../components/action-button.js";
import { name } from "../components/content.js";
import { coversEverything, openBlockForm, sourceNames } from "../components/control/block-form.js";
import { icon } from "../components/icon.js";
import { attempt, openDialog } from "../components/overlay.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clip, compact, count, elapsed, plural } from "../lib/format.js";
import { blocksInForce } from "../store/blocks.js";
import { hub } from "../store/hub.js";

const MOST_IN_BAR = 2;

export function blocksButton() {
  const { length } = blocksInForce();
  const label = length ? `${plural(length, "block")} in force` : "Block calls";
  return h(
    "button.icon-button.blocks-button",
    {
      type: "button",
      "aria-label": label,
      title: label,
      "data-tone": length > 0 && "bad",
      onclick: showBlocks,
    },
    icon("stopped"),
    length > 0 && h("span", null, compact(length)),
  );
}

export function blockBar() {
  const blocks = blocksInForce();
  if (!blocks.length) return null;
  const rest = blocks.slice(MOST_IN_BAR);
  const unenforced = rest.filter((block) => block.notEnforcing).length;
  return h(
    "section.block-bar",
    { "aria-label": "Blocks in force", "data-tone": "bad" },
    h(
      "ul",
      null,
      blocks.slice(0, MOST_IN_BAR).map((block) => item(block, false)),
    ),
    rest.length > 0 &&
      h(
        "button.more-blocks",
        { type: "button", onclick: showBlocks },
        `${plural(rest.length, "more block")} in force`,
        unenforced > 0 && `, ${count(unenforced)} not enforced everywhere`,
      ),
  );
}

function showBlocks() {
  const dialog = openDialog("Blocks", () => {
    const blocks = blocksInForce();
    const add = () => {
      dialog.close();
      openBlockForm();
    };
    return [
      blocks.length
        ? h(
            "ul.block-list",
            { "data-tone": "bad" },
            blocks.map((block) => item(block, true)),
          )
        : h("p.muted", null, "No block is in force. A block stops calls before they start."),
      h("div.actions", null, actionButton(null, "New block", add, { look: "primary" })),
    ];
  });
  dialog.classList.add("wide-dialog");
}

/** @param {Block} block @param {boolean} inFull */
function item(block, inFull) {
  const { id, by, comment, endsAtMs, alertId } = block;
  const title = headline(block);
  const end = () => attempt(api(`api/blocks/${encodeURIComponent(id)}`, "DELETE"), "Block ended");
  let lasts = alertId ? "until its alert resolves" : "until it is ended";
  if (endsAtMs !== null) lasts = `${elapsed(Math.max(0, endsAtMs - hub.now()))} left`;
  const why = comment && !alertId && `“${inFull ? comment : clip(comment, 120)}”`;
  return h(
    "li.block-item",
    { key: id },
    icon(block.effect === "ask" ? "waiting" : "stopped"),
    h(
      "div.block-words",
      null,
      h("strong", null, h("bdi", null, title)),
      h("span.block-by", null, [`Set by ${by}`, lasts, why].filter(Boolean).join(" · ")),
      inFull ? enforcementInFull(block) : enforcement(block),
    ),
    actionButton(id, "End", end, { label: `End: ${title}` }),
  );
}

/** @param {Block} block */
function headline({ matchers, effect }) {
  const verb = effect === "ask" ? "Needs approval" : "Blocked";
  if (coversEverything(matchers)) return `${verb}: everything`;
  const { toolName, model, ...scope } = matchers;
  /** @param {string} noun @param {string | undefined} pattern */
  const calls = (noun, pattern) =>
    pattern && (pattern === "*" ? `every ${noun}` : `${noun} ${clip(pattern, 80)}`);
  const what = [calls("tool", toolName), calls("model", model)].filter(Boolean).join(" and ");
  const where = Object.entries(scope).map(
    ([key, pattern]) => `${clip(key.replace(/^label:/, ""), 40)} ${clip(pattern, 80)}`,
  );
  return `${verb}: ${what || "all calls"}${where.length ? ` for ${where.join(", ")}` : ""}`;
}

/** @param {Block} block */
function enforcedBy({ enforcing, notEnforcing }) {
  if (enforcing + notEnforcing === 0) return "No source is connected";
  return `Enforced by ${plural(enforcing, "source")}`;
}

/** @param {Block} block */
function enforcement(block) {
  if (!block.notEnforcing) return h("span.block-by", null, enforcedBy(block));
  return h(
    "button.unenforced",
    { type: "button", "data-tone": "warn", onclick: showBlocks },
    `Not enforced by ${sourceNames(block)}`,
  );
}

/** @param {Block} block */
function enforcementInFull(block) {
  const rest = block.notEnforcing - block.notEnforcedBy.length;
  return [
    h("span.block-by", null, enforcedBy(block)),
    block.notEnforcing > 0 &&
      h(
        "ul.unenforced",
        { "aria-label": "Not enforced by", "data-tone": "warn" },
        h("li", null, `Not enforced by ${count(block.notEnforcing)}:`),
        block.notEnforcedBy.map((source) =>
          h(
            "li",
            { key: source },
            name(source, "mono"),
            h("span.block-by", null, block.reasons[source]),
          ),
        ),
        rest > 0 && h("li", null, `and ${count(rest)} more, which livehub block --json lists`),
      ),
  ];
}
