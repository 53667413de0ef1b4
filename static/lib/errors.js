// Picks the line of an error that says why. hub/parsing/errors.py does the same for alerts, and a
// test holds the two together.

const TEXT_CHARS = 16_000;
const LINE_CHARS = 1000;
const TRACEBACK = "Traceback (most recent call last)";

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour codes begin with one
const COLOUR = /\x1b\[[0-9;]*[A-Za-z]/g;
const PYTHON_FRAME = /^\s+File ".*", line \d+/;
const NOISE =
  /^(Traceback \(most recent call last\)|During handling of the above|The above exception was|\s+at \S|\s*For (more|further) information|Node\.js v\d|[^\p{L}\p{N}_]*$)/u;
// A line that says that something failed, and leaves the reason to another.
const HEADING =
  /^(\w*(error|exception): )?(command failed|exit(ed with)? (code|status)|process exited)|(:|non-zero exit status \d+\.?)$/i;
const NAMED_ERROR = /^(E\s+)?[\w.]*(Error|Exception)\b( \[\w+\])?: \S/;
const TOOL_ERROR = /\b(error|fatal|panic)(\[\w+\]| \w+\d)?: \S/i;
const TROUBLE =
  /error|\berr\b|fail|denied|refused|not found|no such|cannot|can't|could not|unable|invalid|missing|required|timed out/i;

/** @param {string} error @returns {string} */
export function cause(error) {
  if (!error.includes("\n")) return error.trim();
  const lines = tellingLines(error);
  const reasons = lines.filter((line) => !HEADING.test(line));
  const candidates = reasons.length ? reasons : lines;
  const isTraceback = error.includes(TRACEBACK);
  const named = candidates.filter((line) => NAMED_ERROR.test(line) || TOOL_ERROR.test(line));
  // Python prints the error that escaped last. Compilers and shells print the cause first.
  if (named.length) return named[isTraceback ? named.length - 1 : 0];
  const opensWithReason = candidates[0] === lines[0] && !isTraceback;
  const fallback = opensWithReason ? candidates[0] : candidates.at(-1);
  return candidates.find((line) => TROUBLE.test(line)) ?? fallback ?? error.trim();
}

/** All but blank lines, stack frames and boilerplate. @param {string} error */
function tellingLines(error) {
  const half = TEXT_CHARS / 2;
  const ends = error.length > TEXT_CHARS ? `${error.slice(0, half)}…${error.slice(-half)}` : error;
  const lines = [];
  let inFrame = false;
  for (const line of ends.replace(COLOUR, "").split(/\r\n?|\n/)) {
    inFrame = PYTHON_FRAME.test(line) || (inFrame && line.startsWith("    "));
    if (!inFrame && !NOISE.test(line))
      lines.push(line.trim().slice(0, LINE_CHARS).replace(/\s+/g, " "));
  }
  return lines;
}
