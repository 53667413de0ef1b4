"""What opens and closes in a run: model calls, tool calls, turns and waits."""
