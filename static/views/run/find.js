// Search within one run, and step from match to match.

import { iconButton, searchBox } from "../../components/controls.js";
import { indexBehind, itemOf } from "../../components/runs/matches.js";
import { h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { isComposing } from "../../lib/keys.js";
import { withQuery } from "../../lib/page.js";
import { adjustParams, param, searchWords } from "../../lib/router.js";
import { isLive } from "../../store/mirror.js";
import { Remote } from "../../store/remote.js";

const REFRESH_MS = 3000;

export function finder() {
  /** @type {Remote<MatchList>} */
  const found = new Remote(REFRESH_MS);
  /** The mark that was last scrolled to, and the address then. @type {[Maybe<Element>, string]} */
  let revealed = [null, ""];

  function revealMark() {
    const mark = document.querySelector(".side-panel .block mark");
    const place = `${param("item")} ${param("q")}`;
    if (mark !== revealed[0] || place !== revealed[1]) mark?.scrollIntoView({ block: "nearest" });
    revealed = [mark, place];
  }

  /** @param {RunDetail} run */
  return (run) => {
    const q = searchWords().trim();
    const path = withQuery(`api/runs/${encodeURIComponent(run.id)}/matches`, { q });
    found.isDue = (ageMs) =>
      ageMs > REFRESH_MS && Boolean(isLive(run) || found.error || found.data?.indexBehind);
    const answer = q ? found.read(path) : null;
    const list = found.path === path ? answer : null;
    const items = list?.matches.map(itemOf) ?? [];
    const at = items.indexOf(param("item"));
    /** @param {1 | -1} by */
    function step(by) {
      const next = at < 0 && by < 0 ? -1 : (at + by) % items.length;
      if (items.length) adjustParams({ item: items.at(next) ?? null });
    }
    /** @param {KeyboardEvent} event */
    function onkeydown(event) {
      if (event.key !== "Enter" || isComposing(event)) return;
      event.stopPropagation();
      step(event.shiftKey ? -1 : 1);
    }
    if (q && param("item")) requestAnimationFrame(revealMark);
    const total = `${count(items.length)}${list?.more ? "+" : ""}`;
    const where = at < 0 ? `${total} found` : `${count(at + 1)} of ${total}`;
    const stepper =
      list &&
      h(
        "div.stepper",
        null,
        h("span", { role: "status" }, items.length ? where : "No match"),
        items.length > 0 && [
          iconButton("up", "Previous match", () => step(-1)),
          iconButton("down", "Next match", () => step(1)),
        ],
      );
    return {
      box: h("div.find", { onkeydown }, searchBox("Find in this run")),
      stepper: stepper || (q && found.error && h("span.muted", null, found.error.message)),
      notice: list?.indexBehind && indexBehind(),
    };
  };
}
