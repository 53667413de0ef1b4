// A scripted OpenAI server on loopback, for the AI SDK's real provider.
import { once } from "node:events";
import http from "node:http";

const USAGE = {
  prompt_tokens: 1000,
  completion_tokens: 100,
  total_tokens: 1100,
  prompt_tokens_details: { cached_tokens: 400 },
  completion_tokens_details: { reasoning_tokens: 20 },
};

/**
 * Answers each request with the next reply: `{status}`, `{text: [piece…]}` or `{tool, args: [piece…]}`.
 * A piece may be a function, which is awaited and given the response. `usage: null` leaves usage out.
 */
export async function serve(replies) {
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()));
    requests.push(body);
    const { status, text, tool, args, usage = USAGE } = replies.shift();
    if (status) {
      response.writeHead(status, { "retry-after-ms": "1" });
      return response.end('{"error": {"message": "The model is away"}}');
    }
    const head = { id: "x", created: 1, model: "gpt-4o-2024-08-06" };
    const finish_reason = tool ? "tool_calls" : "stop";
    const called = (part) => ({ tool_calls: [{ index: 0, ...part }] });
    const named = (pieces) => ({
      id: `c${requests.length}`,
      type: "function",
      function: { name: tool, arguments: pieces.join("") },
    });
    if (!body.stream) {
      const message = tool ? called(named(args)) : { content: text.join("") };
      const choices = [{ index: 0, message: { role: "assistant", ...message }, finish_reason }];
      return response.end(JSON.stringify({ ...head, choices, usage }));
    }
    const write = (choice, more) => {
      const chunk = { ...head, choices: [{ index: 0, ...choice }], ...more };
      response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    };
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (tool) write({ delta: called(named([])) });
    for (const piece of args ?? text) {
      if (typeof piece === "function") await piece(response);
      else write({ delta: tool ? called({ function: { arguments: piece } }) : { content: piece } });
    }
    write({ delta: {}, finish_reason }, { usage });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("connection", (socket) => socket.unref());
  return { baseURL: `http://127.0.0.1:${server.address().port}`, requests };
}
