// The shortest way in for each runtime. docs/ has each in full.

/** @typedef {{id: string, title: string, steps: [label: string, code: string][]}} Guide */

/** @param {string} text */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const CODING_AGENTS = [
  ["claude-code", "Claude Code"],
  ["codex", "Or Codex, which then asks you to trust the hooks"],
  ["gemini-cli", "Or Gemini CLI"],
  ["opencode", "Or opencode"],
];

/** @param {string} url the hub's address @param {boolean} secured @returns {Guide[]} */
export function snippets(url, secured) {
  const literal = JSON.stringify(url);
  const bearer = secured ? ' -H "Authorization: Bearer $HUB_TOKEN"' : "";
  /** @type {[string, string]} */
  const install = ["Install, from a checkout of Livehub", "pip install ./livehub"];
  /** @param {string} module @param {string} name @param {string} use @returns {Guide["steps"]} */
  const framework = (module, name, use) => [
    install,
    [
      "Python",
      `from hub.client import Client\nfrom hub.integrations.${module} import ${name}\n\n${use}`,
    ],
  ];
  return [
    {
      id: "python",
      title: "Python",
      steps: [
        install,
        [
          "Python",
          `from hub.client import Client

hub = Client(${literal})


@hub.tool(slow_after=30)  # Alerts while it still hangs
def search(query):
    return ["06:12", "18:37"]


with hub.run("planner"), hub.turn("When is high tide?"):
    times = search("high tide")
    with hub.model_call("my-model") as call:
        for piece in ("High tide", " is at ", times[0]):
            call.token(piece)`,
        ],
      ],
    },
    {
      id: "langchain",
      title: "LangChain",
      steps: framework("langchain", "install", `install(Client(${literal}))`),
    },
    {
      id: "openai-agents",
      title: "OpenAI Agents",
      steps: framework("openai_agents", "install", `install(Client(${literal}))`),
    },
    {
      id: "pydantic-ai",
      title: "pydantic-ai",
      steps: framework(
        "pydantic_ai",
        "Livehub",
        `from pydantic_ai import Agent

livehub = Livehub(Client(${literal}))
agent = Agent("test", name="planner", capabilities=[livehub])`,
      ),
    },
    {
      id: "node",
      title: "Node",
      steps: [
        ["Fetch the module", `curl -O ${quoted(`${url}/static/livehub.mjs`)}`],
        [
          "JavaScript",
          `import { connect } from "./livehub.mjs";

const hub = connect({ url: ${literal} });

// With agentfootprint: runner.on("*", hub.send);
const meta = { runId: crypto.randomUUID(), agent: "planner" };
hub.send({ type: "llm_start", payload: { model: "my-model" }, meta });
hub.send({ type: "token", payload: { content: "Hello" }, meta });
hub.send({ type: "llm_end", meta });
hub.send({ type: "run_end", meta });`,
        ],
      ],
    },
    {
      id: "vercel-ai",
      title: "Vercel AI SDK",
      steps: [
        [
          "Fetch the modules",
          `curl -O ${quoted(`${url}/static/livehub.mjs`)} -O ${quoted(`${url}/static/livehub-ai.mjs`)}`,
        ],
        [
          "JavaScript",
          `import * as ai from "ai";
import { connect } from "./livehub.mjs";
import { watch } from "./livehub-ai.mjs";

const { generateText, streamText, ToolLoopAgent } = watch(ai, { hub: connect({ url: ${literal} }) });`,
        ],
      ],
    },
    {
      id: "claude-code",
      title: "Coding agents",
      steps: [
        install,
        ...CODING_AGENTS.map(
          ([program, title]) =>
            /** @type {[string, string]} */ ([
              title,
              `livehub connect ${program} --write --url ${quoted(url)}`,
            ]),
        ),
      ],
    },
    {
      id: "otel",
      title: "OpenTelemetry",
      steps: [
        [
          "From any language: spans show once they end",
          [
            `export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=${quoted(`${url}/v1/traces`)}`,
            "export OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf",
            ...(secured
              ? ['export OTEL_EXPORTER_OTLP_TRACES_HEADERS="Authorization=Bearer%20$HUB_TOKEN"']
              : []),
          ].join("\n"),
        ],
        [
          "Or from Python: spans show as they start",
          `from hub.client import Client
from hub.integrations.otel import HubSpanProcessor
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider()
provider.add_span_processor(HubSpanProcessor(Client(${literal})))`,
        ],
      ],
    },
    {
      id: "ag-ui",
      title: "AG-UI",
      steps: [
        [
          "Pipe an event stream in",
          `python my_agent.py | curl -T - -X POST${bearer} \\\n  ${quoted(`${url}/api/ag-ui?agent=guide`)}`,
        ],
      ],
    },
    {
      id: "curl",
      title: "curl",
      steps: [
        [
          "Shell",
          `curl ${quoted(`${url}/api/events?source=cron`)}${bearer} -d '
{"type": "tool_start", "meta": {"runId": "r1"},
 "payload": {"toolCallId": "c1", "toolName": "backup"}}'

curl ${quoted(`${url}/api/events?source=cron`)}${bearer} -d '[
{"type": "tool_end", "meta": {"runId": "r1"}, "payload": {"toolCallId": "c1"}},
{"type": "run_end", "meta": {"runId": "r1"}}]'`,
        ],
      ],
    },
  ];
}
