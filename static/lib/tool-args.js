// A tool call's arguments as a person would say them: a command, a file, an edit or a question.
// They are recognised by their shape, which coding agents share whatever they call their tools.

import { preview } from "./json.js";
import { spelt } from "./spelling.js";

/**
 * @typedef {object} Reading
 * @property {string} summary one line
 * @property {[label: string, text: string][]} parts what the summary stands for, in full
 */

const SUMMARY_CHARS = 200;
const PATCHED_FILE = /^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm;

/** @param {any} args @param {...string} names @returns {string | undefined} */
const text = (args, ...names) =>
  names.map((name) => args?.[name]).find((value) => typeof value === "string");

/** @param {string} sign @param {string} lines */
const marked = (sign, lines) => lines.replace(/^/gm, `${sign} `);

/** @param {any} args @returns {Reading | undefined} */
function readCommand(args) {
  const command = text(args, "command", "cmd");
  if (command === undefined) return undefined;
  if (!command.startsWith("*** Begin Patch"))
    return { summary: `$ ${command}`, parts: [["Command", command]] };
  const files = [...command.matchAll(PATCHED_FILE)].map((found) => found[1]);
  return { summary: files.join(", "), parts: [["Patch", command]] };
}

/** @param {any} args @returns {Reading | undefined} */
function readFile(args) {
  const path = text(args, "file_path", "filePath", "notebook_path");
  if (path === undefined) return undefined;
  const before = text(args, "old_string", "oldString");
  const after = text(args, "new_string", "newString");
  const content = text(args, "content");
  /** @type {Reading["parts"]} */
  const parts = [["File", path]];
  if (before !== undefined && after !== undefined)
    parts.push(["Edit", `${marked("-", before)}\n${marked("+", after)}`]);
  else if (content !== undefined) parts.push(["Content", content]);
  // A line is cut at its end, which in a path is the part that matters.
  const steps = path.split(/[/\\]/);
  return { summary: steps.length > 3 ? `…/${steps.slice(-2).join("/")}` : path, parts };
}

/** @param {any} args @returns {Reading | undefined} */
function readQuestions(args) {
  /** @type {any[]} */
  const questions = Array.isArray(args?.questions) ? args.questions : [];
  if (!questions.length || !questions.every((one) => text(one, "question"))) return undefined;
  const asked = questions.map(({ question, options }) => ({
    question,
    choices: (Array.isArray(options) ? options : []).flatMap((one) => text(one, "label") ?? []),
  }));
  return {
    summary: asked.map(({ question, choices }) => `${question} ${choices.join(" / ")}`).join(" "),
    parts: [
      [
        "Question",
        asked.map(({ question, choices }) => [question, ...choices].join("\n• ")).join("\n\n"),
      ],
    ],
  };
}

/** @type {WeakMap<object, Reading | undefined>} */
const readings = new WeakMap();

/** Nothing, for arguments of any other shape. @param {unknown} args */
export function readArgs(args) {
  if (args === null || typeof args !== "object") return undefined;
  if (!readings.has(args))
    readings.set(args, readCommand(args) ?? readFile(args) ?? readQuestions(args));
  return readings.get(args);
}

/** Any arguments on one line. @param {unknown} args */
export const argsLine = (args) =>
  spelt(readArgs(args)?.summary.slice(0, SUMMARY_CHARS) ?? preview(args));
