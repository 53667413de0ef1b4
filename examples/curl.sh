#!/bin/sh
# Reports a shell job to the hub as a run with one tool call. Needs only curl.
set -eu

meta="{\"runId\": \"backup-$(date +%s)-$$\", \"agent\": \"nightly-backup\"}"
url=${HUB_URL:-http://127.0.0.1:8700}

# send TYPE PAYLOAD. The job goes on when the hub is away.
send() {
  curl --silent --show-error --max-time 2 --output /dev/null \
    ${HUB_TOKEN:+--header "Authorization: Bearer $HUB_TOKEN"} \
    --data "{\"type\": \"$1\", \"payload\": $2, \"meta\": $meta}" \
    "${url%%,*}/api/events?source=cron" || true
}

send tool_start '{"toolCallId": "c1", "toolName": "copy_files", "slowAfterMs": 60000}'
sleep 1
send tool_end '{"toolCallId": "c1", "result": "3 files copied"}'
send run_end '{"status": "completed"}'
