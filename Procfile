web: exec livehub serve --host "${HUB_HOST:-0.0.0.0}" --port "$PORT"
