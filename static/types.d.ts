// The page's own names for what is in wire.d.ts.

type Maybe<T> = T | null;
type AnySpan = LlmSpan | ToolSpan | TurnSpan | WaitSpan;
type Frame = Snapshot | Delta | Heartbeat;
