"""An MCP server whose one tool asks the person a question before it answers."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    message = json.loads(line)
    match message.get("method"), message.get("id"):
        case "initialize", asked:
            about = {"name": "harbour", "version": "1"}
            result = {"capabilities": {"tools": {}}, "serverInfo": about}
            send(id=asked, result={**result, "protocolVersion": "2025-06-18"})
        case "tools/list", asked:
            send(id=asked, result={"tools": [{"name": "book", "inputSchema": {"type": "object"}}]})
        case "tools/call", call:
            berth = {"type": "string", "enum": ["North", "South"]}
            schema = {"type": "object", "properties": {"berth": berth}}
            question = {"message": "Which berth?", "requestedSchema": schema}
            send(id="question", method="elicitation/create", params=question)
        case None, "question":
            send(id=call, result={"content": [{"type": "text", "text": "Noted."}]})
        case _, asked if asked is not None:
            send(id=asked, error={"code": -32601, "message": "No such method"})
