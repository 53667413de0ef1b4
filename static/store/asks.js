// What the page knows about each wait for a person, beyond live state: its whole call, what has been
// typed, and what came of it. It is kept here, so that it outlives the card or view that showed it.

import { withQuery } from "../lib/page.js";
import { hub } from "./hub.js";
import { Remote } from "./remote.js";

const PRUNE_ABOVE = 100;

/** @type {Map<string, Ask>} */
const known = new Map();

export class Ask {
  /** The answer, or the reason for a denial, as typed so far. */
  draft = "";
  unfolded = false;
  /** Whether this page sent its answer. */
  answeredHere = false;
  /** Its call as last seen, which leaves live state when it ends. @type {LiveTool | undefined} */
  tool;
  waitId = "";
  /** What has been typed over its arguments, and the wait that showed those. */
  #edits = { waitId: "", typed: /** @type {Map<string, string>} */ (new Map()) };
  /** @type {Remote<ToolSpan>} */
  #wholeCall = new Remote(10_000, { pauses: false });
  /** @type {Remote<RunDetail>} */
  #record = new Remote(1000, { pauses: false });
  /** @type {Maybe<RunDetail>} */
  #final = null;

  /** @param {string} runId @param {number} n */
  constructor(runId, n) {
    this.runId = runId;
    this.n = n;
    this.key = `${runId} ${n}`;
    this.path = `api/runs/${encodeURIComponent(runId)}`;
  }

  /** The wait as it is now, even while the view is paused. Nothing, once it has ended. */
  get current() {
    return hub.latest.runs.get(this.runId)?.waits.find(({ n }) => n === this.n);
  }

  /** The command that answers it, until the agent has confirmed that. */
  get answer() {
    const id = this.current?.answeredBy;
    return hub.latest.runs.get(this.runId)?.pendingCommands.find((one) => one.id === id);
  }

  /** They outlast the form, so that an edit which is refused can be mended. @param {string} waitId */
  editsFor(waitId) {
    if (this.#edits.waitId !== waitId) this.#edits = { waitId, typed: new Map() };
    return this.#edits.typed;
  }

  /** Live state may hold only a preview of large arguments. Null while the rest loads. */
  call() {
    if (!this.tool?.previewed) return this.tool;
    // The wait gets a new id when its call's arguments change, and what was loaded is then stale.
    const path = withQuery(`${this.path}/calls/${this.tool.n}`, { _wait: this.waitId });
    const call = this.#wholeCall.read(path);
    return this.#wholeCall.path === path ? call : null;
  }

  /** The run's stored record from this wait on, which is read until it has the wait's end. */
  record() {
    // A paused view may show a run that has since been deleted.
    if (!this.#final && !hub.latest.find(this.runId)) return null;
    const path = withQuery(this.path, { after: this.n - 1 });
    const record = this.#final ?? this.#record.read(path);
    const span = record?.waits.find(({ n }) => n === this.n);
    // One that only ended may yet have its answer confirmed.
    if (span?.outcome && span.resolution !== "ended") this.#final = record;
    return record && span ? { run: record, span } : null;
  }
}

/** @param {LiveRun} run @param {LiveWait} wait */
export function askOf(run, wait) {
  const ask = known.get(`${run.id} ${wait.n}`) ?? remember(new Ask(run.id, wait.n));
  ask.waitId = wait.waitId;
  // After the wait, a later call may have the same id.
  if (run.waits.includes(wait))
    ask.tool = run.tools.find(
      (one) => one.toolCallId === wait.toolCallId && one.branch === wait.branch,
    );
  return ask;
}

/** @param {Ask} ask */
function remember(ask) {
  // The oldest go first, so one that has just ended can still be shown.
  for (const [key, old] of known) {
    if (known.size <= PRUNE_ABOVE) break;
    if (!old.current && !hub.shown.runs.get(old.runId)?.waits.length) known.delete(key);
  }
  known.set(ask.key, ask);
  return ask;
}

/** The runs to which an answer is half typed. */
export const runsWithDrafts = () =>
  new Set([...known.values()].filter((ask) => ask.draft && ask.current).map((ask) => ask.runId));
