// A Node agent that reports one run to the hub: node examples/node_agent.mjs
// In your own project, fetch the module from the hub: curl -O http://127.0.0.1:8700/static/livehub.mjs

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../static/livehub.mjs";

const hub = connect();
const meta = { runId: randomUUID(), agent: "node-planner" };
const emit = (type, payload) => hub.send({ type, payload, meta });

emit("turn_start", { userPrompt: "When is high tide in Northville?" });

emit("tool_start", { toolCallId: "c1", toolName: "get_tides", args: { city: "Northville" } });
await sleep(200);
emit("tool_end", { toolCallId: "c1", result: { high: "06:10" } });

emit("llm_start", { model: "scripted" });
for (const content of ["High tide ", "is at ", "06:10."]) {
  await sleep(50);
  emit("token", { content });
}
emit("llm_end", { usage: { input: 24, output: 3 } });

emit("turn_end");
emit("run_end");
