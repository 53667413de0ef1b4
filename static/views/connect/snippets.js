// The shortest way in for each runtime. docs/ has each in full.

/** @typedef {{id: string, title: string, steps: [label: string, code: string][]}} Guide */

/** @param {string} text */
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// The client's package would hide the hub's own modules, in the .venv that the README has a user activate.
const UNLESS_INSTALLED = "pip show -q livehub 2>/dev/null ||";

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
  const install = [
    "From inside a checkout, install the client, unless you have all of Livehub",
    `${UNLESS_INSTALLED} pip install ./packaging/client`,
  ];
  /** @param {string} packages @returns {[string, string]} */
  const installWith = (packages) => [install[0], `${install[1]}\npip install ${packages}`];
  /** @param {string} packages @param {string} code @returns {Guide["steps"]} */
  const framework = (packages, code) => [
    installWith(packages),
    ["Python, with a stand-in model so that it runs as it is", code],
  ];
  return [
    {
      id: "python",
      title: "Python",
      steps: [
        install,
        [
          "Python",
          `import time

from hub.client import Client

hub = Client(${literal})


@hub.tool(slow_after=30)  # Alerts while it still hangs
def search(query):
    time.sleep(1)
    return "06:12"


with hub.run("planner"), hub.turn("When is high tide?"):
    answer = f"High tide is at {search('tides')}, so leave the harbour by five."
    with hub.model_call("my-model") as call:
        for word in answer.split():
            call.token(word + " ")
            time.sleep(0.25)
        call.usage(input=24, output=14)`,
        ],
      ],
    },
    {
      id: "langchain",
      title: "LangChain",
      steps: framework(
        "langchain",
        `from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from hub.client import Client
from hub.integrations.langchain import install

install(Client(${literal}))  # The one line that your agent needs

model = FakeListChatModel(responses=["High tide is at 06:12."])
agent = create_agent(model, name="planner")
agent.invoke({"messages": "When is high tide?"})`,
      ),
    },
    {
      id: "openai-agents",
      title: "OpenAI Agents",
      steps: framework(
        "openai-agents",
        `from agents import Agent, Runner
from agents.testing import ScriptedModel, assistant_message

from hub.client import Client
from hub.integrations.openai_agents import install

install(Client(${literal}))  # The one line that your agent needs

model = ScriptedModel([[assistant_message("High tide is at 06:12.")]])
Runner.run_sync(Agent("planner", model=model), "When is high tide?")`,
      ),
    },
    {
      id: "pydantic-ai",
      title: "pydantic-ai",
      steps: framework(
        "pydantic-ai-slim",
        `from pydantic_ai import Agent

from hub.client import Client
from hub.integrations.pydantic_ai import Livehub

livehub = Livehub(Client(${literal}))
agent = Agent("test", name="planner", capabilities=[livehub])
agent.run_sync("When is high tide?")`,
      ),
    },
    {
      id: "google-adk",
      title: "Google ADK",
      steps: framework(
        "google-adk",
        `import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from hub.client import Client
from hub.integrations.google_adk import Livehub


class StandIn(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        usage = {"prompt_token_count": 24, "candidates_token_count": 8}
        yield LlmResponse(content=types.ModelContent("High tide is at 06:12."), usage_metadata=usage)


agent = LlmAgent(name="planner", model=StandIn(model="my-model"))
livehub = Livehub(Client(${literal}))
app = App(name="harbour", root_agent=agent, plugins=[livehub])
asyncio.run(InMemoryRunner(app=app).run_debug("When is high tide?"))`,
      ),
    },
    {
      id: "strands",
      title: "Strands",
      steps: framework(
        "strands-agents litellm",
        `from strands import Agent
from strands.models.litellm import LiteLLMModel

from hub.client import Client
from hub.integrations.strands import Livehub

model = LiteLLMModel(model_id="gpt-4o", params={"mock_response": "High tide is at 06:12."})
livehub = Livehub(Client(${literal}))
agent = Agent(model, name="planner", plugins=[livehub])
agent("When is high tide?")`,
      ),
    },
    {
      id: "litellm",
      title: "LiteLLM",
      steps: framework(
        "litellm",
        `import litellm

from hub.client import Client
from hub.integrations.litellm import install

install(Client(${literal}))  # The one line that your agent needs

messages = [{"role": "user", "content": "When is high tide?"}]
litellm.completion("gpt-4o", messages, mock_response="High tide is at 06:12.")`,
      ),
    },
    {
      id: "claude-agent-sdk",
      title: "Claude Agent SDK",
      steps: [
        installWith("claude-agent-sdk"),
        [
          "Python. It asks the real model, so it needs ANTHROPIC_API_KEY",
          `import asyncio

from claude_agent_sdk import ClaudeAgentOptions, query

from hub.client import Client
from hub.integrations.claude_agent_sdk import install

install(Client(${literal}), agent="planner")  # The one line that your agent needs


async def main():
    # Without your settings, so that the hooks of "livehub connect" do not report it again.
    options = ClaudeAgentOptions(setting_sources=[])
    async for message in query(prompt="When is high tide?", options=options):
        print(message)


asyncio.run(main())`,
        ],
      ],
    },
    {
      id: "node",
      title: "Node",
      steps: [
        ["Fetch the module", `curl -O ${quoted(`${url}/static/livehub.mjs`)}`],
        [
          "JavaScript, in a file such as agent.mjs",
          `import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "./livehub.mjs";

const hub = connect({ url: ${literal} });

// With agentfootprint: runner.on("*", hub.send);
const meta = { runId: crypto.randomUUID(), agent: "planner" };
hub.send({ type: "llm_start", payload: { model: "my-model" }, meta });
for (const word of "High tide is at 06:12, so leave by five.".split(" ")) {
  hub.send({ type: "token", payload: { content: word + " " }, meta });
  await sleep(300);
}
hub.send({ type: "llm_end", payload: { usage: { input: 24, output: 14 } }, meta });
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
          "JavaScript, with a stand-in model so that it runs as it is",
          `import * as ai from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { connect } from "./livehub.mjs";
import { watch } from "./livehub-ai.mjs";

const hub = connect({ url: ${literal} });
const { generateText, streamText, ToolLoopAgent } = watch(ai, { hub });

const model = new MockLanguageModelV3({
  doGenerate: {
    content: [{ type: "text", text: "High tide is at 06:12." }],
    finishReason: { unified: "stop" },
    usage: { inputTokens: { total: 24 }, outputTokens: { total: 8 } },
  },
});
await generateText({ model, prompt: "When is high tide?" });`,
        ],
      ],
    },
    {
      id: "claude-code",
      title: "Coding agents",
      steps: [
        ["Install Livehub, from inside a checkout of it", `${UNLESS_INSTALLED} pip install .`],
        ...CODING_AGENTS.map(
          ([program, title]) =>
            /** @type {[string, string]} */ ([
              title,
              `livehub connect ${program} --write --url ${quoted(url)}`,
            ]),
        ),
        [
          `To also approve calls from this page (not for Gemini CLI)${secured ? "" : ", once the hub has tokens"}`,
          `livehub connect claude-code --write --control --token "$INGEST_TOKEN" --url ${quoted(url)}`,
        ],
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
provider.add_span_processor(HubSpanProcessor(Client(${literal})))

agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
with provider.get_tracer("example").start_as_current_span("plan", attributes=agent):
    pass`,
        ],
      ],
    },
    {
      id: "ag-ui",
      title: "AG-UI",
      steps: [
        [
          "Pipe an event stream in, such as this one",
          `run="run-$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')"
printf '%s\\n' \\
  '{"type": "RUN_STARTED", "threadId": "t1", "runId": "'$run'"}' \\
  '{"type": "TEXT_MESSAGE_CHUNK", "messageId": "m1", "delta": "Hello"}' \\
  '{"type": "RUN_FINISHED", "threadId": "t1", "runId": "'$run'"}' |
  curl -sS -T - -X POST${bearer} ${quoted(`${url}/api/ag-ui?agent=guide`)}`,
        ],
      ],
    },
    {
      id: "curl",
      title: "curl",
      steps: [
        [
          "Shell",
          `run="run-$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')"
send() {
  curl -sS ${quoted(`${url}/api/events?source=shell`)}${bearer} \\
    -d '{"type": "'"$1"'", "payload": '"$2"', "meta": {"runId": "'$run'"}}'
  echo
}

send llm_start '{"model": "my-model"}'
for word in High tide is at 06:12, so leave by five.; do
  send token '{"content": "'$word' "}'
  sleep 0.3
done
send llm_end '{"usage": {"input": 24, "output": 14}}'
send run_end '{}'`,
        ],
      ],
    },
  ];
}
