// What the hub sends. scripts/wire_types.py writes this file from hub/wire/.

interface RunSummary {
  id: string;
  runId: string;
  source: string;
  agent: string;
  sessionId: string | null;
  parentId: string | null;
  parentToolCallId: string | null;
  status: "cancelled" | "completed" | "failed" | "idle" | "interrupted" | "lost" | "running" | "waiting";
  name: string | null;
  labels: Record<string, string>;
  prompt: string | null;
  output: string | null;
  model: string | null;
  outcome: string | null;
  error: string | null;
  endReason: string | null;
  startedAtMs: number;
  endedAtMs: number | null;
  durationMs: number | null;
  waitingSinceMs: number | null;
  waitReason: string | null;
  usage: Usage;
  costUsd: number | null;
  llmCalls: number;
  toolCalls: number;
  errors: number;
  totalCostUsd: number | null;
  totalUsage: Usage;
  unpricedCalls: number;
  callsWithoutUsage: number;
  controls: ("answer" | "cancel" | "cancel_call" | "pause")[];
  waitedMs: number;
  lostAtMs: number | null;
  disconnectedAtMs: number | null;
}

interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
  thinking: number;
  cacheWrite1h?: number;
  inputAudio?: number;
  outputAudio?: number;
  webSearches?: number;
}

interface OpenBoundary {
  n: number;
  branch: string;
  startedAtMs: number;
}

interface LiveLlm {
  n: number;
  branch: string;
  startedAtMs: number;
  model: string | null;
  provider: string | null;
  iteration: number | null;
  partial: string;
  thinking: string;
  tokens: number;
  progress: string | null;
  previewed: boolean;
}

interface LiveTool {
  n: number;
  branch: string;
  startedAtMs: number;
  toolCallId: string;
  toolName: string;
  args: unknown;
  state: "executing" | "waiting";
  thresholdMs: number | null;
  progress: string | null;
  waitedMs: number;
  waitingSinceMs: number | null;
  background: boolean;
  previewed: boolean;
}

interface LiveTurn {
  n: number;
  branch: string;
  startedAtMs: number;
  turnIndex: number;
  userPrompt: string | null;
  previewed: boolean;
}

interface LiveWait {
  n: number;
  branch: string;
  startedAtMs: number;
  waitId: string;
  toolCallId: string | null;
  reason: string | null;
  ask: "approval" | "question" | null;
  options: string[] | null;
  answeredBy: string | null;
  previewed: boolean;
  answerable: boolean;
  resolution: string | null;
  resolvedBy: string | null;
  processGone: boolean;
  approveRefusal: string | null;
  pause: boolean;
  durable: boolean;
  together: boolean;
  editable: boolean;
  editedArgs: Record<string, unknown> | null;
  originalArgs: Record<string, unknown> | null;
  refusal: string | null;
}

interface LiveRun {
  id: string;
  runId: string;
  source: string;
  agent: string;
  sessionId: string | null;
  parentId: string | null;
  parentToolCallId: string | null;
  status: "cancelled" | "completed" | "failed" | "idle" | "interrupted" | "lost" | "running" | "waiting";
  name: string | null;
  labels: Record<string, string>;
  prompt: string | null;
  output: string | null;
  model: string | null;
  outcome: string | null;
  error: string | null;
  endReason: string | null;
  startedAtMs: number;
  endedAtMs: number | null;
  durationMs: number | null;
  waitingSinceMs: number | null;
  waitReason: string | null;
  usage: Usage;
  costUsd: number | null;
  llmCalls: number;
  toolCalls: number;
  errors: number;
  totalCostUsd: number | null;
  totalUsage: Usage;
  unpricedCalls: number;
  callsWithoutUsage: number;
  controls: ("answer" | "cancel" | "cancel_call" | "pause")[];
  waitedMs: number;
  lostAtMs: number | null;
  disconnectedAtMs: number | null;
  llm: LiveLlm[];
  tools: LiveTool[];
  turns: LiveTurn[];
  waits: LiveWait[];
  pendingCommands: Command[];
  llmInFlight: boolean;
  partial: string;
  toolExecuting: boolean;
  toolNames: string[];
  inTurn: boolean;
  turnIndex: number;
}

interface Command {
  id: string;
  action: "answer" | "approve" | "cancel" | "cancel_call" | "deny" | "end" | "pause" | "resume";
  state: "applied" | "expired" | "pending" | "refused";
  by: string;
  createdAtMs: number;
  run: string;
  source: string;
  runId: string;
  toolCallId: string | null;
  waitId: string | null;
  text: string | null;
  settledAtMs: number | null;
  reason: string | null;
  key: string | null;
  args: Record<string, unknown> | null;
  durable: boolean;
  claimedBy: string | null;
  claimedAtMs: number | null;
  stuck: boolean;
  offers: number;
  callEnded: boolean;
}

interface LiveState {
  atMs: number;
  runs: LiveRun[];
  alerts: Alert[];
  blocks: Block[];
  incidents: Incident[];
}

interface Alert {
  id: string;
  kind: string;
  state: "firing" | "resolved";
  severity: "critical" | "info" | "warning";
  message: string;
  firedAtMs: number;
  source: string;
  agent: string | null;
  sessionId: string | null;
  title: string | null;
  runId: string | null;
  run: string | null;
  link: string | null;
  call: number | null;
  toolName: string | null;
  toolCallId: string | null;
  model: string | null;
  provider: string | null;
  error: string | null;
  fingerprint: string | null;
  incidentId: string | null;
  thresholdMs: number | null;
  evidence: Record<string, unknown>;
  resolution: string | null;
  resolvedBy: string | null;
  resolvedAtMs: number | null;
  acknowledgedAtMs: number | null;
  acknowledgedBy: string | null;
  silenced: boolean;
}

interface Block {
  enforcedBy: string[];
  notEnforcedBy: string[];
  reasons: Record<string, string>;
  enforcing: number;
  notEnforcing: number;
  id: string;
  matchers: Record<string, string>;
  effect: "ask" | "deny";
  comment: string;
  by: string;
  createdAtMs: number;
  endsAtMs: number | null;
  alertId: string | null;
}

interface Incident {
  id: string;
  state: "firing" | "resolved";
  kind: string;
  severity: "critical" | "info" | "warning";
  title: string;
  message: string;
  link: string | null;
  alertId: string;
  model: string | null;
  provider: string | null;
  toolName: string | null;
  error: string | null;
  fingerprint: string | null;
  alerts: number;
  firing: number;
  runs: number;
  agents: string[];
  moreAgents: boolean;
  firstAtMs: number;
  lastAtMs: number;
  resolvedAtMs: number | null;
  resolution: string | null;
  acknowledgedAtMs: number | null;
  acknowledgedBy: string | null;
  silenced: boolean;
}

interface RecentRuns {
  runs: RunSummary[];
  total: number;
  failed: number;
  alerts: Alert[];
}

interface Snapshot {
  type: "snapshot";
  atMs: number;
  runs: LiveRun[];
  alerts: Alert[];
  blocks: Block[];
  incidents: Incident[];
  problem: string | null;
  warning: string | null;
  demo: boolean;
}

interface RunPatch {
  id: string;
  runId?: string;
  source?: string;
  agent?: string;
  sessionId?: string | null;
  parentId?: string | null;
  parentToolCallId?: string | null;
  status?: "cancelled" | "completed" | "failed" | "idle" | "interrupted" | "lost" | "running" | "waiting";
  name?: string | null;
  labels?: Record<string, string>;
  prompt?: string | null;
  output?: string | null;
  model?: string | null;
  outcome?: string | null;
  error?: string | null;
  endReason?: string | null;
  startedAtMs?: number;
  endedAtMs?: number | null;
  durationMs?: number | null;
  waitingSinceMs?: number | null;
  waitReason?: string | null;
  usage?: Usage;
  costUsd?: number | null;
  llmCalls?: number;
  toolCalls?: number;
  errors?: number;
  totalCostUsd?: number | null;
  totalUsage?: Usage;
  unpricedCalls?: number;
  callsWithoutUsage?: number;
  controls?: ("answer" | "cancel" | "cancel_call" | "pause")[];
  waitedMs?: number;
  lostAtMs?: number | null;
  disconnectedAtMs?: number | null;
  llm?: LiveLlm[];
  tools?: LiveTool[];
  turns?: LiveTurn[];
  waits?: LiveWait[];
  pendingCommands?: Command[];
  llmInFlight?: boolean;
  partial?: string;
  toolExecuting?: boolean;
  toolNames?: string[];
  inTurn?: boolean;
  turnIndex?: number;
  closed?: number[];
}

type TextPatch = [run: string, n: number, partial: string, thinking: string, tokens: number];

interface Delta {
  type: "delta";
  atMs: number;
  runs: RunPatch[];
  text: TextPatch[];
  alerts: Alert[];
  deleted?: string[];
  blocks?: Block[] | null;
  incidents?: Incident[];
}

interface Heartbeat {
  type: "heartbeat";
  atMs: number;
  problem: string | null;
  warning: string | null;
}

interface NewBlock {
  matchers: Record<string, string>;
  effect?: "ask" | "deny";
  durationMs?: number | null;
  comment?: string;
}

interface Enforcement {
  enforcedBy: string[];
  notEnforcedBy: string[];
  reasons: Record<string, string>;
  enforcing: number;
  notEnforcing: number;
}

interface BlockList {
  blocks: Block[];
}

interface CoveredCalls {
  kind: string;
  name: string;
  calls: number;
}

interface Coverage {
  enforcedBy: string[];
  notEnforcedBy: string[];
  reasons: Record<string, string>;
  enforcing: number;
  notEnforcing: number;
  liveRuns: number;
  agents: string[];
  openCalls: number;
  sinceMs: number;
  recentCalls: number;
  recent: CoveredCalls[];
}

interface HeldBlock {
  id: string;
  matchers: Record<string, string>;
  effect: string;
  comment: string;
  endsInMs?: number | null;
  literal?: string[];
}

interface BlockSet {
  type: "blocks";
  version: string;
  blocks: HeldBlock[];
  behind?: boolean;
}

interface Confirmation {
  version: string | null;
  enforces: string[];
  exceptTools?: string[];
  sender?: string | null;
  left?: boolean;
}

interface IncidentList {
  incidents: Incident[];
  next: string | null;
  alerts?: Alert[];
  prompts?: Record<string, string>;
}

interface IncidentFrame {
  type: "incident";
  cursor: string;
  incident: Incident;
}

interface AlertFrame {
  type: "alert";
  cursor: string;
  alert: Alert;
}

interface Gap {
  type: "gap";
}

interface AlertHeartbeat {
  type: "heartbeat";
  cursor: string;
  atMs: number;
}

interface AlertList {
  alerts: Alert[];
  next: string | null;
  prompts?: Record<string, string>;
}

interface Matchers {
  kind?: string | null;
  severity?: string | null;
  source?: string | null;
  agent?: string | null;
  sessionId?: string | null;
  runId?: string | null;
  toolName?: string | null;
  incidentId?: string | null;
}

interface NewSilence {
  matchers: Matchers;
  durationMs: number;
  comment: string;
}

interface Silence {
  id: string;
  matchers: Matchers;
  comment: string;
  createdAtMs: number;
  endsAtMs: number;
  by: string | null;
}

interface SilenceList {
  silences: Silence[];
}

interface Delivery {
  target: string;
  change: number;
  alertId: string;
  alertState: "firing" | "resolved";
  state: "delivered" | "failed" | "retrying";
  attempts: number;
  atMs: number;
  error: string | null;
  nextAttemptAtMs: number | null;
}

interface TargetTest {
  atMs: number;
  error: string | null;
}

interface Target {
  id: string;
  kind: "notify" | "webhook";
  name: string;
  state: "failed" | "ok" | "retrying";
  behind: number;
  last: Delivery | null;
  lastTest: TargetTest | null;
}

interface TargetList {
  targets: Target[];
}

interface Trial {
  target: string;
  ok: boolean;
  error: string | null;
}

interface TrialList {
  results: Trial[];
}

interface DeliveryList {
  targets: Target[];
  deliveries: Delivery[];
  alerts: Alert[];
}

interface AuditEntry {
  atMs: number;
  by: string;
  action: string;
  target: string;
}

interface AuditList {
  entries: AuditEntry[];
  next: string | null;
}

interface Span {
  kind: "Span";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
}

interface LlmSpan {
  kind: "llm";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
  model: string | null;
  provider: string | null;
  iteration: number | null;
  content: string;
  thinking: string;
  tokens: number;
  firstTokenMs: number | null;
  usage: Usage | null;
  costUsd: number | null;
  stopReason: string | null;
  error: string | null;
  toolCalls: unknown;
  previewed?: boolean;
  denied?: boolean;
  costPartial?: boolean;
  requestedModel?: string;
  duplicate?: boolean;
}

interface ToolSpan {
  kind: "tool";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
  toolName: string;
  toolCallId: string;
  args: unknown;
  result: unknown;
  error: string | null;
  progress: string | null;
  thresholdMs: number | null;
  decisionId: string | null;
  denied: boolean;
  cancelled: boolean;
  notStarted: boolean;
  previewed?: boolean;
}

interface TurnSpan {
  kind: "turn";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
  turnIndex: number;
  userPrompt: string | null;
  finalContent: string | null;
  previewed?: boolean;
}

interface WaitSpan {
  kind: "wait";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
  toolCallId: string | null;
  reason: string | null;
  waitId: string | null;
  ask: "approval" | "question" | null;
  options: string[] | null;
  answer: unknown;
  answerable: boolean;
  previewed?: boolean;
  resolution: string | null;
  resolvedBy: string | null;
  processGone: boolean;
  approveRefusal: string | null;
  pause: boolean;
  durable?: boolean;
  editedArgs?: Record<string, unknown>;
  originalArgs?: Record<string, unknown>;
}

interface CallPlace {
  run: string;
  n: number;
}

interface InputChanges {
  since: CallPlace;
  newMessages: number[];
  removedMessages: number;
  changedParts: string[];
}

interface LlmCallDetail {
  kind: "llm";
  n: number;
  branch: string;
  outcome: "error" | "interrupted" | "ok" | null;
  startedAtMs: number;
  endedAtMs: number | null;
  offsetMs: number;
  endOffsetMs: number | null;
  durationMs: number | null;
  model: string | null;
  provider: string | null;
  iteration: number | null;
  content: string;
  thinking: string;
  tokens: number;
  firstTokenMs: number | null;
  usage: Usage | null;
  costUsd: number | null;
  stopReason: string | null;
  error: string | null;
  toolCalls: unknown;
  previewed?: boolean;
  denied?: boolean;
  costPartial?: boolean;
  requestedModel?: string;
  duplicate?: boolean;
  input: Record<string, unknown> | null;
  inputComplete: boolean;
  inputChanges: InputChanges | null;
}

interface Match {
  n: number | null;
  snippet: string;
  decisionId?: string;
}

interface MatchList {
  matches: Match[];
  more: boolean;
  indexBehind?: boolean;
}

interface ListedRun {
  id: string;
  runId: string;
  source: string;
  agent: string;
  sessionId: string | null;
  parentId: string | null;
  parentToolCallId: string | null;
  status: "cancelled" | "completed" | "failed" | "idle" | "interrupted" | "lost" | "running" | "waiting";
  name: string | null;
  labels: Record<string, string>;
  prompt: string | null;
  output: string | null;
  model: string | null;
  outcome: string | null;
  error: string | null;
  endReason: string | null;
  startedAtMs: number;
  endedAtMs: number | null;
  durationMs: number | null;
  waitingSinceMs: number | null;
  waitReason: string | null;
  usage: Usage;
  costUsd: number | null;
  llmCalls: number;
  toolCalls: number;
  errors: number;
  totalCostUsd: number | null;
  totalUsage: Usage;
  unpricedCalls: number;
  callsWithoutUsage: number;
  controls: ("answer" | "cancel" | "cancel_call" | "pause")[];
  waitedMs: number;
  lostAtMs: number | null;
  disconnectedAtMs: number | null;
  matches?: Match[];
}

interface RunList {
  runs: ListedRun[];
  next: string | null;
  indexBehind?: boolean;
}

interface Deletion {
  deleted: number;
  skipped: number;
}

interface AgentList {
  agents: string[];
}

interface RunDetail {
  id: string;
  runId: string;
  source: string;
  agent: string;
  sessionId: string | null;
  parentId: string | null;
  parentToolCallId: string | null;
  status: "cancelled" | "completed" | "failed" | "idle" | "interrupted" | "lost" | "running" | "waiting";
  name: string | null;
  labels: Record<string, string>;
  prompt: string | null;
  output: string | null;
  model: string | null;
  outcome: string | null;
  error: string | null;
  endReason: string | null;
  startedAtMs: number;
  endedAtMs: number | null;
  durationMs: number | null;
  waitingSinceMs: number | null;
  waitReason: string | null;
  usage: Usage;
  costUsd: number | null;
  llmCalls: number;
  toolCalls: number;
  errors: number;
  totalCostUsd: number | null;
  totalUsage: Usage;
  unpricedCalls: number;
  callsWithoutUsage: number;
  controls: ("answer" | "cancel" | "cancel_call" | "pause")[];
  waitedMs: number;
  lostAtMs: number | null;
  disconnectedAtMs: number | null;
  calls: (LlmSpan | ToolSpan)[];
  turns: TurnSpan[];
  waits: WaitSpan[];
  decisions: LoggedDecision[];
  alerts: Alert[];
  children: RunSummary[];
  commands: Command[];
  previousId: string | null;
  nextId: string | null;
}

interface LoggedDecision {
  id: string;
  atMs: number;
  sessionId: string | null;
  run: string | null;
  runId: string | null;
  agent: string | null;
  offsetMs: number | null;
  task: string;
  decisionType: "checkpoint" | "error_recovery" | "file_edit" | "rollback" | "task_breakdown" | "tool_selection" | "verification";
  reasoning: string;
  selectedTools: string[];
  expectedOutcome: string | null;
  alternatives: Alternative[];
  confidence: number | null;
  metadata: unknown;
  outcome: "abandoned" | "failure" | "partial_success" | "success" | null;
  actualResult: unknown;
  notes: string | null;
  outcomeAtMs: number | null;
}

interface Alternative {
  option: string;
  reason: string;
}

interface RunEnding {
  error: string | null;
  outcome: string | null;
}

interface StoredEvent {
  n: number;
  atMs: number;
  type: string;
  payload: unknown;
  meta: Record<string, unknown>;
}

interface EventList {
  events: StoredEvent[];
  next: string | null;
}

interface RunBucket {
  startMs: number;
  runs: number;
  failed: number;
  endMs: number;
}

interface RunHistogram {
  bucketMs: number;
  buckets: RunBucket[];
}

interface NewDecision {
  task: string;
  decisionType: "checkpoint" | "error_recovery" | "file_edit" | "rollback" | "task_breakdown" | "tool_selection" | "verification";
  reasoning: string;
  selectedTools?: string[];
  expectedOutcome?: string | null;
  alternatives?: Alternative[];
  confidence?: number | null;
  metadata?: unknown;
  sessionId: string;
}

interface NewExecution {
  sessionId: string;
  toolName: string;
  input: unknown;
  success: boolean;
  durationMs: number;
  output?: unknown;
  error?: string | null;
  decisionId?: string | null;
}

interface Created {
  id: string;
}

interface DecisionList {
  decisions: LoggedDecision[];
  next: string | null;
}

interface Execution {
  id: string;
  atMs: number;
  sessionId: string | null;
  run: string | null;
  runId: string | null;
  agent: string | null;
  toolName: string;
  toolCallId: string | null;
  input: unknown;
  output: unknown;
  success: boolean;
  error: string | null;
  durationMs: number;
  decisionId: string | null;
  call: number | null;
}

interface ExecutionList {
  executions: Execution[];
  next: string | null;
}

interface DecisionStats {
  total: number;
  byType: Record<string, number>;
  byOutcome: Record<string, number>;
  averageConfidence: number | null;
  successRate: number | null;
}

interface DurationBucket {
  belowMs: number;
  count: number;
}

interface ToolStat {
  name: string;
  count: number;
  successRate: number | null;
  averageDurationMs: number | null;
  p50Ms: number | null;
  p95Ms: number | null;
  histogram: DurationBucket[];
}

interface InterruptedCalls {
  name: string;
  count: number;
  longestMs: number;
}

interface ToolStats {
  totalExecutions: number;
  uniqueTools: number;
  tools: ToolStat[];
  interrupted?: InterruptedCalls[];
}

interface Timing {
  min: number;
  max: number;
  sum: number;
  n: number;
}

interface Threshold {
  agent: string;
  toolName: string;
  thresholdMs: number | null;
  reason: string;
  samples: number;
}

interface ThresholdList {
  thresholds: Threshold[];
}

interface Identity {
  secured: boolean;
  name: string | null;
  role: "admin" | "ingest" | "operator" | "read" | null;
  sources: string[] | null;
}

interface Health {
  status: "ok" | "unavailable";
  version: string;
  error?: string | null;
  historySinceMs?: number | null;
  leaseHolder?: boolean | null;
  node?: string | null;
}

interface ProjectStatus {
  name: string;
  role: "admin" | "ingest" | "operator" | "read";
  running: number | null;
  waiting: number | null;
  alertsFiring: number | null;
  needsAttention: boolean | null;
  error: string | null;
  nodes: string[] | null;
}

interface NodeStatus {
  name: string;
  version: string;
  alive: boolean;
  projects: Record<string, "copying" | "failed" | "leaving" | "whole">;
}

interface ProjectList {
  projects: ProjectStatus[];
  nodes?: NodeStatus[] | null;
}

interface Reloaded {
  projects: string[];
  needsRestart: string[];
}

interface SourceStatus {
  name: string;
  connected: boolean;
  lastEventAtMs: number | null;
  lastEventType: string | null;
  events: number;
  refused: number;
  dropped: number;
  liveRuns: number;
  ignored: number;
}

interface RefusedEvent {
  atMs: number;
  source: string;
  reason: string;
  count: number;
  type: string | null;
  runId: string | null;
  agent: string | null;
  excerpt: string | null;
  accepted: boolean;
}

interface UnknownType {
  type: string;
  count: number;
  source: string;
  lastAtMs: number;
  suggestion: string | null;
  sources: Record<string, number>;
}

interface SourceList {
  sources: SourceStatus[];
  refused: RefusedEvent[];
  unknown: UnknownType[];
}

interface Pulse {
  atMs: number;
  stepMs: number;
  tokens: number[];
  toolCalls: number[];
  errors: number[];
  costUsd: number[];
}

interface ExportStatus {
  state: "incomplete" | "off" | "ok" | "retrying";
  collector: string | null;
  error: string | null;
  behind: number;
  exportedRuns: number;
  rejectedSpans: number;
  lastExportAtMs: number | null;
  givenUpRuns: number;
  givenUpReason: string | null;
}

interface UsageSums {
  llmCalls: number;
  usage: Usage;
  costUsd: number | null;
  unpricedCalls: number;
  callsWithoutUsage: number;
}

interface UsageGroup {
  llmCalls: number;
  usage: Usage;
  costUsd: number | null;
  unpricedCalls: number;
  callsWithoutUsage: number;
  key: string | null;
  runs: number;
  subRuns: number;
  failed: number;
  interrupted: number;
  ended: number;
  p50Ms: number | null;
  p95Ms: number | null;
}

interface UsageStats {
  groups: UsageGroup[];
  total: UsageSums;
  truncated: boolean;
}

interface Facets {
  models: string[];
  labels: Record<string, string[]>;
}

interface ListedRule {
  id: string;
  origin: "api" | "file";
  rule: Record<string, unknown>;
  by: string | null;
}

interface RuleList {
  rules: ListedRule[];
}

interface NewRule {
  rule: Record<string, unknown>;
}

interface RuleKey {
  name: string;
  default: string | null;
  takes: "choice" | "duration" | "number" | "pattern" | "switch" | "text";
  choices: string[];
}

interface RuleKind {
  kind: string;
  keys: RuleKey[];
  replayable: boolean;
}

interface RuleKindList {
  kinds: RuleKind[];
}

interface RuleToTry {
  rule: Record<string, unknown>;
  lastMs: number;
  replaces: string | null;
}

interface ReplayProgress {
  progress: number;
}

interface ReplayResult {
  fired: number;
  runs: string[];
  reallyFired: number;
  runsInPeriod: number;
}

interface ErrorExample {
  run: string;
  n: number | null;
}

interface ErrorGroup {
  fingerprint: string;
  toolName: string | null;
  model: string | null;
  message: string;
  count: number;
  runs: number;
  agents: string[];
  versions: string[];
  agentCount: number;
  versionCount: number;
  firstAtMs: number;
  lastAtMs: number;
  firstEverAtMs: number;
  trend: number[];
  example: ErrorExample;
}

interface ErrorStats {
  groups: ErrorGroup[];
  total: number;
  truncated: boolean;
  sinceMs: number;
  untilMs: number;
}

interface Side {
  key: string;
  runs: number;
  unended: number;
  unpricedCalls: number;
}

interface Measure {
  name: "costUsd" | "durationMs" | "failed" | "interrupted" | "toolCalls";
  a: number | null;
  b: number | null;
  verdict: "higher" | "lower" | "too_few" | "unclear" | "unknown";
  low: number | null;
  high: number | null;
  minRuns: number;
}

interface Comparison {
  a: Side;
  b: Side;
  measures: Measure[];
}

interface MarkdownNode {
  tag: string;
  children: (MarkdownNode | string)[];
  url?: string | null;
  start?: number | null;
  align?: string | null;
  language?: string | null;
}

interface MarkdownTexts {
  texts: string[];
}

interface MarkdownTrees {
  trees: (MarkdownNode | null)[];
}
