"""static/livehub-ai.mjs, with the real `ai` package and its OpenAI provider."""

import json

import pytest

from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import live, model_calls, runs, tools
from tests.integrations.javascript.node import AI_PRELUDE, eventually, finish

SETTINGS = """
slow-default = "300ms"
[[rules]]
kind = "llm_stalled"
agent = "streams *"
after = "3s"
first-token-after = "3s"
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    config = tmp_path_factory.mktemp("vercel") / "hub.toml"
    config.write_text(SETTINGS)
    with ThreadHub("--config", str(config)) as started:
        yield started


@pytest.fixture(params=["6", "7"])
def sdk(request):
    return AI_PRELUDE.replace("VERSION", request.param)


def alerts(hub, source):
    return [alert for alert in hub.get("/api/alerts")["alerts"] if alert["source"] == source]


def by_agent(hub, source):
    return {run["agent"]: run for run in runs(hub, source=source)}


def test_every_way_to_call_it_is_one_run_with_its_calls_and_cost(node, sdk, hub, source):
    said = node.run(f"""{sdk}
        const ask = async (agent) => ({{
          model: await scripted([CALLS_TIDES, ANSWERS]), tools: {{ tides: tides() }}, stopWhen,
          temperature: 0.5, livehub: {{ agent, labels: {{ team: "ops" }} }},
        }});
        const prompt = "When is high tide?", system = "Be brief.";
        const agent = async (id) => new ToolLoopAgent({{ ...await ask(id), instructions: system }});
        report({{ texts: [
          (await generateText({{ ...await ask("generate"), system, prompt }})).text,
          await streamText({{ ...await ask("stream"), system, prompt }}).text,
          (await (await agent("agent")).generate({{ prompt }})).text,
          await (await (await agent("streaming agent")).stream({{ prompt }})).text,
        ] }});
    """)
    assert (said["texts"], said["warnings"]) == (["At six"] * 4, [])
    found = by_agent(hub, source)
    assert list(found) == ["generate", "stream", "agent", "streaming agent"]
    for run in found.values():
        assert (run["status"], run["prompt"], run["output"]) == (
            "completed",
            "When is high tide?",
            "At six",
        )
        assert run["labels"] == {"team": "ops"}
        first, tool, last = run["calls"]
        assert (tool["args"], tool["result"], last["content"]) == (
            {"port": "Leith"},
            "06:12",
            "At six",
        )
        usage = {"input": 1000, "output": 100, "cacheRead": 400, "cacheWrite": 0, "thinking": 20}
        assert (first["usage"].items() >= usage.items(), first["provider"]) == (True, "openai")
        # The request named `gpt-4o-mini`. The price is that of the model that answered.
        assert (first["model"], run["costUsd"]) == ("gpt-4o-2024-08-06", pytest.approx(0.006))
        asked = {"id": "c1", "name": "tides", "args": {"port": "Leith"}}
        assert first["toolCalls"] == [asked]
        sent = hub.get(f"/api/runs/{run['id']}/calls/{last['n']}")["input"]
        assert (sent["system"], sent["parameters"]["temperature"]) == ("Be brief.", 0.5)
        assert sent["messages"] == [
            {"role": "user", "content": "When is high tide?"},
            {"role": "assistant", "content": "", "toolCalls": [asked]},
            {"role": "tool", "content": "06:12", "toolCallId": "c1"},
        ]
        assert [tool["name"] for tool in sent["tools"]] == ["tides"]


def test_tokens_are_live_a_hang_alerts_and_slow_arguments_are_no_stall(node, sdk, hub, source):
    script = f"""{sdk}
        const slowly = [...Array(18)].flatMap(() => [" ", () => sleep(200)]);
        const [hung, spoken] = await Promise.all([
          scripted([{{ tool: "tides", args: ['{{"port":', ...slowly, '"Leith"}}'] }}, ANSWERS]),
          scripted([{{ text: ["At", " six", released] }}]),
        ]);
        const tools = {{ tides: tides(released) }};
        await Promise.all([
          streamText({{ model: hung, tools, prompt: "?",
            livehub: {{ agent: "streams arguments" }} }}).text,
          streamText({{ model: spoken, prompt: "?",
            livehub: {{ agent: "streams text" }} }}).text,
        ]);
    """
    with node.start(script) as process:
        eventually(lambda: "tool_slow" in str(alerts(hub, source)))
        eventually(lambda: "llm_stalled" in str(alerts(hub, source)))
        (silent,) = live(hub, source=source, agent="streams text")
        assert (silent["partial"], silent["llm"][0]["tokens"]) == ("At six", 2)
        (hung,) = live(hub, source=source, agent="streams arguments")
        assert (hung["toolNames"], hung["llmInFlight"]) == (["tides"], False)
        finish(process)
    raised = {(alert["agent"], alert["kind"]) for alert in alerts(hub, source)}
    assert raised == {("streams arguments", "tool_slow"), ("streams text", "llm_stalled")}


def test_each_way_to_end_has_its_status(node, sdk, hub, source):
    said = node.run(f"""{sdk}
        const errors = {{}};
        const attempt = async (agent, replies, how, more) => {{
          const model = await scripted(replies);
          const settings = {{ model, prompt: "?", onError() {{}}, livehub: {{ agent }}, ...more }};
          try {{ await how(settings); }} catch (error) {{ errors[agent] = error.name; }}
        }};
        const read = async (settings) => {{
          for await (const _ of streamText(settings).textStream);
        }};
        const stop = new AbortController();
        const fail = () => {{ throw Error("offline"); }};
        const broken = {{ tools: {{ tides: tides(fail) }}, stopWhen }};
        await attempt("retried", [{{ status: 503 }}, ANSWERS], generateText);
        await attempt("retried stream", [{{ status: 503 }}, ANSWERS], read);
        await attempt("refused", [{{ status: 400 }}], generateText);
        await attempt("refused stream", [{{ status: 400 }}], read);
        await attempt("cut", [{{ text: ["At", () => sleep(50), (r) => r.destroy()] }}], read);
        await attempt("aborted", [{{ text: ["At", () => (stop.abort(), sleep(50))] }}], read,
          {{ abortSignal: stop.signal }});
        await attempt("tool error", [CALLS_TIDES, ANSWERS], read, broken);
        await attempt("bad call", [{{ tool: "tides", args: ["{{}}"] }}, ANSWERS], read, broken);
        await attempt("no usage", [{{ ...ANSWERS, usage: null }}], read);
        await attempt("unread", [CALLS_TIDES, ANSWERS], streamText, broken);
        report({{ errors }});
    """)
    assert said["errors"]["refused"] == "AI_APICallError"
    found = by_agent(hub, source)
    assert {agent: run["status"] for agent, run in found.items()} == {
        **dict.fromkeys(["retried", "retried stream", "tool error", "bad call"], "completed"),
        **dict.fromkeys(["refused", "refused stream", "cut"], "failed"),
        **dict.fromkeys(["aborted", "unread"], "cancelled"),
        "no usage": "completed",
    }
    assert [call["outcome"] for call in found["retried"]["calls"]] == ["error", "ok"]
    assert found["retried"]["unpricedCalls"] == 0
    assert "The model is away" in found["refused stream"]["error"]
    assert tools(found["tool error"]) == tools(found["bad call"]) == [("tides", "error")]
    assert (found["no usage"]["callsWithoutUsage"], found["no usage"]["costUsd"]) == (1, None)
    failed = {alert["agent"] for alert in alerts(hub, source) if alert["kind"] != "tool_slow"}
    assert failed == {"refused", "refused stream", "cut"}


def test_sub_agents_labels_yielding_tools_objects_and_unrecorded_content(
    node, sdk, hub, source, request
):
    is_6 = request.node.callspec.params["sdk"] == "6"
    context = "{ userId: 7, sessionId: 's1', tags: ['a', 'b'] }"
    labelled = (
        f"experimental_telemetry: {{ functionId: 'parent', metadata: {context} }}"
        if is_6
        else f"""runtimeContext: {{ ...{context}, private: "x" }},
            telemetry: {{ functionId: "parent",
            includeRuntimeContext: {{ userId: true, sessionId: true, tags: true }} }}"""
    )
    said = node.run(f"""{sdk}
        const child = await scripted([ANSWERS]), other = await scripted([CALLS_TIDES, ANSWERS]);
        const tools = {{ tides: tides(async function* () {{
          yield "looking";
          const livehub = {{ agent: "child" }};
          yield (await generateText({{ model: child, prompt: "?", livehub }})).text;
        }}) }};
        const results = [];
        const prepareStep = ({{ model, stepNumber }}) => ({{ model: stepNumber ? model : other }});
        const result = streamText({{
          model: other, prompt: "?", tools, stopWhen, prepareStep, {labelled},
        }});
        for await (const part of result.fullStream)
          if (part.type === "tool-result") results.push(part.output);
        await streamText({{
          model: await scripted([CALLS_TIDES, ANSWERS]), prompt: "Leith?",
          tools: {{ tides: tides() }}, stopWhen,
          experimental_telemetry: {{
            functionId: "private", recordInputs: false, recordOutputs: false,
          }},
        }}).text;
        const json = async (agent) => ({{
          model: await scripted([{{ text: ['{{"at":', "6}}"] }}]), prompt: "?",
          schema: z.object({{ at: z.number() }}), livehub: {{ agent }},
        }});
        await generateObject(await json("object"));
        for await (const _ of streamObject(await json("streamed object")).textStream);
        report({{ results }});
    """)
    assert said["results"] == ["looking", "At six", "At six"]
    found = by_agent(hub, source)
    parent, child = found["parent"], found["child"]
    assert (parent["sessionId"], len(model_calls(parent))) == ("s1", 2)
    assert parent["labels"] == {"userId": "7", "sessionId": "s1", "tags": "a,b"}
    assert (child["parentId"], child["parentToolCallId"]) == (parent["id"], "c1")
    assert found["object"]["output"] == found["streamed object"]["output"] == '{"at":6}'
    assert {run["status"] for run in found.values()} == {"completed"}
    private = str(hub.get(f"/api/runs/{found['private']['id']}/events"))
    assert "tides" in private
    assert not any(word in private for word in ("Leith", "06:12", " six"))


@pytest.mark.parametrize(("approved", "outcome"), [("true", "ok"), ("false", "error")])
def test_an_approval_by_the_application_is_a_wait_of_one_run(
    node, sdk, hub, source, approved, outcome
):
    script = f"""{sdk}
        const tools = {{ tides: {{ ...tides(), needsApproval: true }} }};
        const settings = {{ model: await scripted([CALLS_TIDES, ANSWERS]), tools, stopWhen }};
        const messages = [{{ role: "user", content: "When?" }}];
        const first = await generateText({{ ...settings, messages }});
        await released();
        const {{ approvalId }} = first.content.find((part) => part.approvalId);
        const answer = {{ type: "tool-approval-response", approvalId, approved: {approved} }};
        messages.push(...first.response.messages, {{ role: "tool", content: [answer] }});
        await streamText({{ ...settings, messages }}).text;
    """
    with node.start(script) as process:
        eventually(lambda: [run["status"] for run in live(hub, source=source)] == ["waiting"])
        (tool,) = live(hub, source=source)[0]["tools"]
        assert (tool["state"], tool["args"]) == ("waiting", {"port": "Leith"})
        finish(process)
    (run,) = runs(hub, source=source)
    assert (run["status"], run["output"], tools(run)) == (
        "completed",
        "At six",
        [("tides", outcome)],
    )
    assert run["calls"][1].get("denied", False) is (outcome == "error")


def test_another_process_of_the_session_continues_a_run_that_waits(node, sdk, hub, source):
    shared = f"""{sdk}
        const tools = {{ tides: {{ ...tides(), needsApproval: true }} }};
        const settings = {{ tools, stopWhen, livehub: {{ agent: "a", sessionId: "{source}" }} }};
    """
    said = node.run(f"""{shared}
        const model = await scripted([CALLS_TIDES]);
        const {{ content, response }} = await generateText({{ ...settings, model, prompt: "?" }});
        const {{ approvalId }} = content.find((part) => part.approvalId);
        const answer = {{ type: "tool-approval-response", approvalId, approved: true }};
        report({{ messages: [...response.messages, {{ role: "tool", content: [answer] }}] }});
    """)
    script = f"""{shared}
        const messages = {json.dumps(said["messages"])};
        await generateText({{ ...settings, model: await scripted([ANSWERS]), messages }});
    """
    node.run(script, source=f"{source} again")
    (run,) = runs(hub, sessionId=source)
    assert (run["status"], tools(run)) == ("completed", [("tides", "ok")])


def test_searches_audio_tiers_and_other_hosts_are_priced_or_marked(node, sdk, hub, source):
    node.run(f"""{sdk}
        const answering = (body, baseURL) => createOpenAI({{
          apiKey: "made-up", baseURL, fetch: async () => Response.json(body),
        }});
        const ask = (agent, model, tools) =>
          generateText({{ model, tools, prompt: "When?", livehub: {{ agent }} }});
        const head = {{ id: "r", created_at: 1, model: "gpt-5" }};
        const usage = {{ input_tokens: 1000, output_tokens: 100 }};
        const output = ["search", "search", "open_page"].map((type, n) => ({{
          type: "web_search_call", id: `s${{n}}`, status: "completed",
          action: {{ type, query: "tides", url: "https://tides.example" }},
        }}));
        const searching = answering({{ ...head, usage, output }});
        await ask("search", searching.responses("gpt-5"), {{ web: searching.tools.webSearch() }});
        const dearer = answering({{ ...head, usage, output: [], service_tier: "priority" }});
        await ask("priority", dearer.responses("gpt-5"));
        const choices = [{{ index: 0, message: {{ role: "assistant", content: "Six" }} }}];
        const chat = (model, usage, url) => answering({{ model, choices, usage }}, url).chat(model);
        await ask("audio", chat("gpt-audio", {{
          prompt_tokens: 2100, prompt_tokens_details: {{ audio_tokens: 2000 }},
          completion_tokens: 1600, completion_tokens_details: {{ audio_tokens: 1500 }},
        }}));
        const plain = {{ prompt_tokens: 100_000, completion_tokens: 0 }};
        await ask("listed", chat("gpt-oss-120b", plain, "https://api.cerebras.ai/v1"));
        await ask("unlisted", chat("gpt-oss-120b", plain, "https://models.example/v1"));
    """)
    found = by_agent(hub, source)
    assert {agent: (run["costUsd"], run["unpricedCalls"]) for agent, run in found.items()} == {
        "search": (0.02225, 0),
        "priority": (0.00225, 1),
        "audio": (0.02125, 1),
        "listed": (0.035, 0),
        "unlisted": (None, 1),
    }
