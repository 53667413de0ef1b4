// Says on Live that alerts are not reaching a target, since nothing else would tell its readers.

import { presentFailure } from "../../components/alerts/target-state.js";
import { status } from "../../components/status.js";
import { h } from "../../lib/dom.js";
import { Remote } from "../../store/remote.js";

export function failingTargets() {
  /** @type {Remote<TargetList>} */
  const remote = new Remote(3000);
  /** @type {Target[]} */
  let failing = [];
  /** @param {boolean} held whether the cards below must stay where they are */
  return (held) => {
    const targets = remote.read("api/targets")?.targets ?? [];
    if (!held) failing = targets.filter(presentFailure);
    return failing.map((target) =>
      h(
        "a.notice.failing-target",
        { key: target.id, href: "alerts", "data-tone": "warn" },
        status(target.state, "warn"),
        h("p", null, `Alerts are not reaching ${target.name}: ${presentFailure(target)}`),
      ),
    );
  };
}
