// What a model call was sent. What is new since the call before is open, and the rest a click away.

import { h } from "../../lib/dom.js";
import { count, plural, words } from "../../lib/format.js";
import { redraw } from "../../lib/frame.js";
import { parseJson, pretty, preview } from "../../lib/json.js";
import { runPath } from "../../lib/page.js";
import { Remote } from "../../store/remote.js";
import { block, copyButton, line, pending } from "../content.js";
import { icon } from "../icon.js";
import { markdown } from "./markdown.js";
import { describeMedia, isMedia, mediaIn } from "./media.js";

/** @typedef {import("../../lib/dom.js").Child} Child */

const MAX_OPEN_MESSAGES = 8;
const RETRY_MS = 2000;
const ARGUMENT_KEYS = ["args", "arguments", "input"];

/** An input never changes, so it is read once. @type {Remote<LlmCallDetail>} */
const calls = new Remote(Infinity);
calls.isDue = (ageMs) => calls.error !== null && calls.error.status !== 404 && ageMs > RETRY_MS;
/** The folds of the present call that someone has opened or closed. @type {Map<string, boolean>} */
const toggled = new Map();
/** @type {{call?: LlmCallDetail, text: string}} */
let whole = { text: "" };

/** @param {string} run the hub's id @param {number} n */
export function modelInput(run, n) {
  const path = `api/runs/${encodeURIComponent(run)}/calls/${n}`;
  const call = calls.read(path);
  if (calls.path !== path) toggled.clear();
  if (calls.path !== path || !call) return calls.path === path ? pending(calls) : null;
  if (!call.input)
    return h("p.muted.no-input", null, "Its agent did not report what the model was sent.");
  if (whole.call !== call) whole = { call, text: pretty(call.input) };
  const { input, inputChanges: changes } = call;
  const messages = Array.isArray(input.messages) ? input.messages : [];
  const parts = Object.entries(input).filter(([, part]) => part !== messages);
  return h(
    "section.model-input",
    { key: path, "aria-label": "Sent to the model" },
    h(
      "div.block-head",
      null,
      h("h3.label", null, "Sent to the model"),
      copyButton("The whole input", whole.text),
    ),
    !call.inputComplete &&
      h(
        "p.notice",
        { "data-tone": "warn" },
        icon("warning"),
        "Some of it is missing, where marked below.",
      ),
    h("p.muted", null, summary(messages.length, input, changes)),
    parts.map(([key, value]) => partFold(key, value, Boolean(changes?.changedParts.includes(key)))),
    conversation(messages, changes),
  );
}

/** @param {number} length @param {Record<string, unknown>} input @param {Maybe<InputChanges>} changes */
function summary(length, input, changes) {
  if (!changes) return `${plural(length, "message")}.`;
  const { since, newMessages, removedMessages, changedParts } = changes;
  const gone = changedParts.filter((key) => !(key in input)).map((key) => `, ${key} removed`);
  return [
    `${plural(length, "message")}: ${count(newMessages.length)} new`,
    removedMessages > 0 && `, ${count(removedMessages)} removed`,
    gone,
    " since ",
    h("a", { href: runPath(since.run, since.n) }, "the call before"),
    ".",
  ];
}

/** Its content is drawn only while it is open. @param {string} key @param {Child} title @param {() => Child} content */
function fold(key, title, content, isOpenAtFirst = false) {
  const open = toggled.get(key) ?? isOpenAtFirst;
  const ontoggle = (/** @type {ToggleEvent} */ { newState }) => {
    toggled.set(key, newState === "open");
    redraw();
  };
  return h("details", { key, open, ontoggle }, h("summary", null, title), open && content());
}

/** @param {string} key @param {unknown} value @param {boolean} hasChanged */
function partFold(key, value, hasChanged) {
  const label = key === "system" ? "System prompt" : words(key);
  const tools = key === "tools" && Array.isArray(value) ? value : null;
  const glance = tools ? tools.map(toolName).join(", ") : preview(value);
  const title = [
    h("strong", null, label),
    hasChanged && h("span.tag", null, "Changed"),
    line(glance, "muted"),
  ];
  return fold(`part ${key}`, title, () => {
    if (tools)
      return tools.map((tool, i) =>
        fold(`tool ${i}`, line(toolName(tool)), () => block("Definition", tool)),
      );
    return key === "system" ? content(value) : block(label, value);
  });
}

/** @param {any} tool */
const toolName = (tool) => preview(tool?.name ?? tool?.function?.name ?? tool);

/** @param {any[]} messages @param {Maybe<InputChanges>} changes */
function conversation(messages, changes) {
  const fresh = new Set(changes?.newMessages);
  const firstNew = changes ? (changes.newMessages[0] ?? messages.length - 1) : 0;
  const split = Math.max(0, firstNew, messages.length - MAX_OPEN_MESSAGES);
  /** @param {number} from @param {number} to */
  const rows = (from, to) =>
    messages.slice(from, to).map((message, i) => {
      const at = from + i;
      const title = [
        h("strong", null, line(words(preview(message?.role ?? "message")))),
        fresh.has(at) && h("span.tag", null, "New"),
        line(glanceAt(message), "muted glance"),
      ];
      return fold(
        `message ${at}`,
        title,
        () => body(message),
        at >= split && (!changes || fresh.has(at)),
      );
    });
  const newAmongThem = changes?.newMessages.filter((at) => at < split).length;
  const missing = messages.slice(0, split).filter((message) => message?.role === "missing").length;
  const earlier = [
    h("strong", null, plural(split, "earlier message")),
    Boolean(newAmongThem) && h("span.tag", null, `${newAmongThem} new`),
    missing > 0 && h("span.tag", null, `${count(missing)} missing`),
  ];
  return [
    split > 0 && fold("earlier", earlier, () => rows(0, split)),
    rows(split, messages.length),
  ];
}

/** @param {any} message */
function glanceAt(message) {
  const said = Array.isArray(message?.content) ? message.content[0] : message?.content;
  const calls = Array.isArray(message?.toolCalls) ? message.toolCalls.map(toolName).join(", ") : "";
  if (isMedia(said)) return describeMedia(said);
  return preview(said?.text ?? said) || calls || preview(message);
}

/** @param {any} message */
function body(message) {
  if (typeof message !== "object" || !message?.role)
    return [block("Message", message), mediaIn(message)];
  const { role: _, content: said, toolCalls, toolCallId, ...others } = message;
  return [
    toolCallId != null && line(`Answers ${preview(toolCallId)}`, "muted"),
    content(said),
    askedCalls(toolCalls),
    otherFields(others),
  ];
}

/** Text as Markdown, media as themselves, and all else as JSON. @param {any} value */
function content(value) {
  return (Array.isArray(value) ? value : [value]).map((part) => {
    if (typeof part === "string") return markdown(part);
    if (isMedia(part)) return [mediaIn(part), otherFields(part, "mediaType", "bytes", "id")];
    if (typeof part?.text === "string") return [markdown(part.text), otherFields(part, "text")];
    return [block(words(preview(part?.type ?? "value")), part), mediaIn(part)];
  });
}

/** What an object holds beside its type and the fields that are shown. @param {object} whole @param {...string} shown */
function otherFields(whole, ...shown) {
  const others = Object.entries(whole).filter(
    ([key, value]) => value != null && key !== "type" && !shown.includes(key),
  );
  return others.length > 0 && [block("Other fields", Object.fromEntries(others)), mediaIn(others)];
}

/** The tool calls that a model asked for, in any vendor's shape. @param {any} calls */
export function askedCalls(calls) {
  if (!Array.isArray(calls) || !calls.every((call) => call?.name ?? call?.function?.name))
    return block("Tool calls", calls);
  return calls.map((whole) => {
    const { function: inner, ...outer } = whole;
    const call = { ...outer, ...(inner?.name ? inner : { function: inner }) };
    const key = ARGUMENT_KEYS.find((name) => call[name] != null) ?? "args";
    return [
      block(`Asks for ${preview(call.name)}`, parsed(call[key]) ?? {}),
      otherFields(call, key, "name", "id"),
    ];
  });
}

/** Some vendors give arguments as JSON in a string. @param {unknown} value */
function parsed(value) {
  try {
    return typeof value === "string" ? parseJson(value) : value;
  } catch {
    return value || null;
  }
}
