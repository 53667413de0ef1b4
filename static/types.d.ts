// The page's own names for what is in wire.d.ts.

type Maybe<T> = T | null;
type AnySpan = LlmSpan | ToolSpan | TurnSpan | WaitSpan;
type Frame = Snapshot | Delta | Heartbeat;

type RunPatch = Partial<LiveRun> & { id: string; closed?: number[] };

interface Delta {
  type: "delta";
  atMs: number;
  runs: RunPatch[];
  text: [run: string, n: number, text: string, thinking: string, tokens: number][];
  alerts: Alert[];
  deleted?: string[];
}
