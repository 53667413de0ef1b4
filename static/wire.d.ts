// What the hub sends. hub/wire/ defines these shapes; only the fields that the page reads are here.

type Maybe<T> = T | null;

interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  thinking: number;
}

type RunStatus =
  "running" | "waiting" | "idle" | "completed" | "failed" | "cancelled" | "interrupted" | "lost";

interface RunSummary {
  id: string;
  runId: string;
  source: string;
  agent: string;
  sessionId: Maybe<string>;
  parentId: Maybe<string>;
  parentToolCallId: Maybe<string>;
  status: RunStatus;
  name: Maybe<string>;
  labels: Record<string, string>;
  prompt: Maybe<string>;
  output: Maybe<string>;
  model: Maybe<string>;
  outcome: Maybe<string>;
  error: Maybe<string>;
  endReason: Maybe<string>;
  startedAtMs: number;
  endedAtMs: Maybe<number>;
  durationMs: Maybe<number>;
  waitingSinceMs: Maybe<number>;
  waitReason: Maybe<string>;
  usage: Usage;
  costUsd: Maybe<number>;
  llmCalls: number;
  toolCalls: number;
  errors: number;
}

interface Boundary {
  n: number;
  branch: string;
  startedAtMs: number;
}

interface LiveLlm extends Boundary {
  model: Maybe<string>;
  partial: string;
  thinking: string;
  tokens: number;
}

interface LiveTool extends Boundary {
  toolCallId: string;
  toolName: string;
  args: unknown;
  state: "executing" | "waiting";
  thresholdMs: Maybe<number>;
  progress: Maybe<string>;
  waitedMs: number;
  waitingSinceMs: Maybe<number>;
}

interface LiveTurn extends Boundary {
  turnIndex: number;
  userPrompt: Maybe<string>;
}

interface LiveRun extends RunSummary {
  llm: LiveLlm[];
  tools: LiveTool[];
  turns: LiveTurn[];
}

type RunPatch = Partial<LiveRun> & { id: string; closed?: number[] };

interface Snapshot {
  type: "snapshot";
  atMs: number;
  runs: LiveRun[];
  alerts: Alert[];
  problem: Maybe<string>;
  demo: boolean;
}

interface Delta {
  type: "delta";
  atMs: number;
  runs: RunPatch[];
  text: [run: string, n: number, text: string, thinking: string, tokens: number][];
  alerts: Alert[];
  deleted?: string[];
}

type Frame = Snapshot | Delta | { type: "heartbeat"; atMs: number; problem: Maybe<string> };

interface Alert {
  id: string;
  kind: string;
  state: "firing" | "resolved";
  severity: "info" | "warning" | "critical";
  message: string;
  firedAtMs: number;
  source: string;
  agent: Maybe<string>;
  runId: Maybe<string>;
  run: Maybe<string>;
  call: Maybe<number>;
  toolName: Maybe<string>;
  thresholdMs: Maybe<number>;
  evidence: Record<string, unknown>;
  resolution: Maybe<string>;
  resolvedAtMs: Maybe<number>;
  acknowledgedAtMs: Maybe<number>;
  silenced: boolean;
}

interface Silence {
  id: string;
  matchers: Record<string, string>;
  comment: string;
  endsAtMs: number;
}

interface Delivery {
  target: string;
  change: number;
  alertId: string;
  alertState: Alert["state"];
  state: "delivered" | "retrying" | "failed";
  attempts: number;
  atMs: number;
  error: Maybe<string>;
  nextAttemptAtMs: Maybe<number>;
}

interface Target {
  id: string;
  kind: string;
  name: string;
  state: "ok" | "retrying" | "failed";
  behind: number;
  last: Maybe<Delivery>;
}

interface SpanBase extends Boundary {
  outcome: Maybe<"ok" | "error" | "interrupted">;
  offsetMs: number;
  endOffsetMs: Maybe<number>;
  durationMs: Maybe<number>;
}

interface LlmSpan extends SpanBase {
  kind: "llm";
  model: Maybe<string>;
  provider: Maybe<string>;
  content: string;
  thinking: string;
  tokens: number;
  firstTokenMs: Maybe<number>;
  usage: Maybe<Usage>;
  costUsd: Maybe<number>;
  stopReason: Maybe<string>;
  error: Maybe<string>;
}

interface ToolSpan extends SpanBase {
  kind: "tool";
  toolName: string;
  toolCallId: string;
  args: unknown;
  result: unknown;
  error: Maybe<string>;
  progress: Maybe<string>;
  thresholdMs: Maybe<number>;
}

interface TurnSpan extends SpanBase {
  kind: "turn";
  turnIndex: number;
  userPrompt: Maybe<string>;
  finalContent: Maybe<string>;
}

interface WaitSpan extends SpanBase {
  kind: "wait";
  toolCallId: Maybe<string>;
  reason: Maybe<string>;
}

type Span = LlmSpan | ToolSpan | TurnSpan | WaitSpan;

interface RunDetail extends RunSummary {
  calls: (LlmSpan | ToolSpan)[];
  turns: TurnSpan[];
  waits: WaitSpan[];
  decisions: Decision[];
  alerts: Alert[];
  children: RunSummary[];
}

interface StoredEvent {
  n: number;
  atMs: number;
  type: string;
  payload: unknown;
}

interface RunHistogram {
  bucketMs: number;
  buckets: { startMs: number; runs: number; failed: number }[];
}

interface Decision {
  id: string;
  atMs: number;
  sessionId: Maybe<string>;
  run: Maybe<string>;
  agent: Maybe<string>;
  offsetMs: Maybe<number>;
  task: string;
  decisionType: string;
  reasoning: string;
  selectedTools: string[];
  expectedOutcome: Maybe<string>;
  alternatives: { option: string; reason: string }[];
  confidence: Maybe<number>;
  metadata: unknown;
  outcome: Maybe<string>;
  actualResult: unknown;
  notes: Maybe<string>;
}

interface DecisionStats {
  total: number;
  byType: Record<string, number>;
  byOutcome: Record<string, number>;
  averageConfidence: Maybe<number>;
  successRate: Maybe<number>;
}

interface Execution {
  id: string;
  atMs: number;
  run: Maybe<string>;
  agent: Maybe<string>;
  toolName: string;
  input: unknown;
  success: boolean;
  error: Maybe<string>;
  durationMs: number;
}

interface ToolStat {
  name: string;
  count: number;
  successRate: Maybe<number>;
  averageDurationMs: Maybe<number>;
  p50Ms: Maybe<number>;
  p95Ms: Maybe<number>;
  histogram: { belowMs: number; count: number }[];
}

interface Threshold {
  agent: string;
  toolName: string;
  thresholdMs: Maybe<number>;
  reason: string;
}

interface SourceList {
  sources: {
    name: string;
    connected: boolean;
    lastEventAtMs: Maybe<number>;
    lastEventType: Maybe<string>;
    events: number;
    refused: number;
    dropped: number;
    liveRuns: number;
  }[];
  refused: { atMs: number; source: string; reason: string }[];
  unknown: {
    type: string;
    count: number;
    source: string;
    lastAtMs: number;
    suggestion: Maybe<string>;
  }[];
}

interface Pulse {
  stepMs: number;
  tokens: number[];
  toolCalls: number[];
  errors: number[];
  costUsd: number[];
}
