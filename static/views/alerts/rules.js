import { actionButton } from "../../components/action-button.js";
import { opening, openRuleForm, rulePath } from "../../components/alerts/rule-form.js";
import { name, prose, sectionHead, tally } from "../../components/content.js";
import { openForm } from "../../components/overlay.js";
import { look } from "../../components/status.js";
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { Remote } from "../../store/remote.js";

export function ruleList() {
  /** @type {Remote<RuleList>} */
  const remote = new Remote(5000);
  const add = () => opening(() => openRuleForm({ kind: "tool_slow" }));
  return () => {
    const rules = remote.read("api/rules")?.rules;
    return (
      rules && [
        sectionHead(["Rules", tally(rules.length)], actionButton(null, "New rule", add)),
        h(
          "div.panel",
          { key: "rules" },
          rules.length
            ? h("ol.stack.rule-list", { "aria-label": "Rules" }, rules.map(item))
            : h("p.nothing", null, "Every kind of alert has its defaults."),
        ),
      ]
    );
  };
}

/** @param {ListedRule} listed */
function item(listed) {
  const { id, origin, rule, by } = listed;
  const change = () => opening(() => openRuleForm(rule, { id }));
  return h(
    "li",
    { key: id },
    tags(listed),
    h(
      "div.pair",
      null,
      prose(origin === "file" ? "From the settings file" : `Set by ${by}`, "note"),
      origin === "api" && [
        actionButton(null, "Change", change),
        actionButton(null, "Remove", () => confirmRemoval(listed)),
      ],
    ),
  );
}

/** @param {ListedRule} listed */
function tags({ rule: { kind, ...keys } }) {
  return h(
    "div.matchers",
    null,
    name(look(String(kind)).word, "who"),
    Object.entries(keys).map(([key, value]) => name(`${key}: ${value}`, "tag")),
  );
}

/** A rule may be all that caps spending, so this asks first. @param {ListedRule} listed */
function confirmRemoval(listed) {
  openForm(
    { title: "Remove the rule", action: "Remove", done: "Rule removed" },
    h("div.rule-list", null, tags(listed)),
    () => api(rulePath(listed.id), "DELETE"),
  );
}
