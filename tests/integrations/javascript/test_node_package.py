"""The npm package, as `npm pack` makes it and a project installs it."""

import json
import os
import subprocess

import pytest

import hub as package
from tests.support import ROOT

AGENT = """
import * as ai from "ai7";
import { MockLanguageModelV4 } from "ai7/test";
import { connect, type Run } from "livehub";
import { watch } from "livehub/ai";

const hub = connect({ source: "packed", exitTimeoutMs: 60_000 });
const { generateText } = watch(ai, { hub, agent: "writer" });
const model = new MockLanguageModelV4({
  doGenerate: {
    content: [{ type: "text", text: "At six" }],
    finishReason: { unified: "stop", raw: "stop" },
    usage: {
      inputTokens: { total: 12, noCache: 12, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 3, text: 3, reasoning: 0 },
    },
    warnings: [],
  },
});

async function plan(run: Run): Promise<string> {
  const hour: number = await run.tool("tides", { port: "Leith" }, async () => 6);
  return (await generateText({ model, prompt: `Say ${hour}` })).text;
}
const answer: string = await hub.run({ agent: "planner" }, plan);
console.log(answer);

export function mistakes(run: Run) {
  // @ts-expect-error A tool gives what its work gives.
  const hour: Promise<string> = run.tool("tides", {}, () => 6);
  // @ts-expect-error The option is called `url`.
  connect({ address: "hub" });
  // @ts-expect-error Only the module itself passes commands on.
  run.obey;
  // @ts-expect-error The SDK's functions keep their own types.
  generateText({ prompt: "No model" });
}
"""


def succeed(*command, cwd, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(require, tmp_path):
    npm = require("npm")
    succeed(npm, "pack", "./packaging/node", "--pack-destination", tmp_path, cwd=ROOT)
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "package.json").write_text('{"type": "module"}')
    packed = tmp_path / f"livehub-{package.__version__}.tgz"
    succeed(npm, "install", "--offline", "--no-audit", "--no-fund", packed, cwd=folder)
    # The SDK and Node's types are found one folder up.
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    return folder


def test_a_typescript_agent_installs_the_package_and_reports_with_it(project, require, hub):
    assert [path.name for path in project.glob("node_modules/[!.]*")] == ["livehub"]
    options = {"strict": True, "module": "nodenext", "target": "es2023", "types": ["node"]}
    tsc = ROOT / "node_modules/.bin/tsc"
    # The SDK's own types need packages that it does not bring, so ours are checked apart.
    (project / "types.ts").write_text(
        'export * from "livehub"; export { watch } from "livehub/ai";'
    )
    (project / "agent.ts").write_text(AGENT)
    for file, skip in (("types.ts", False), ("agent.ts", True)):
        settings = {"compilerOptions": options | {"skipLibCheck": skip}, "files": [file]}
        (project / "tsconfig.json").write_text(json.dumps(settings))
        succeed(tsc, cwd=project)

    node = require("node")
    assert succeed(node, "agent.js", cwd=project, HUB_URL=hub.url) == "At six\n"
    planner, writer = hub.get("/api/runs", source="packed", sort="oldest")["runs"]
    assert (planner["status"], planner["toolCalls"]) == ("completed", 1)
    assert (writer["parentId"], writer["usage"]["input"]) == (planner["id"], 12)
