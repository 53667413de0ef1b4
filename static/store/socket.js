import { parseJson } from "../lib/json.js";
import { socketUrl } from "../lib/page.js";
import { hasSignedOut } from "../lib/session.js";

// Heartbeats come every two seconds. Browsers cannot see pings, so silence is the only sign of a
// dead link, as after a laptop sleeps.
const SILENCE_MS = 7000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;

/**
 * Stay connected to `/ws/live` for the life of the page.
 * @param {(frame: Frame) => void} onFrame @param {() => void} onLost
 */
export function followLive(onFrame, onLost) {
  /** @type {Maybe<WebSocket>} */
  let socket = null;
  let heardAt = 0;
  let failures = 0;
  let retry = 0;

  function connect() {
    if (hasSignedOut()) return;
    clearTimeout(retry);
    heardAt = Date.now();
    socket = new WebSocket(socketUrl("ws/live"));
    socket.binaryType = "arraybuffer";
    socket.onclose = drop;
    socket.onmessage = ({ data }) => {
      if (hasSignedOut()) return;
      heardAt = Date.now();
      failures = 0;
      onFrame(parseJson(typeof data === "string" ? data : new TextDecoder().decode(data)));
    };
  }

  function drop() {
    if (!socket) return;
    socket.onclose = socket.onmessage = null;
    socket.close();
    socket = null;
    const delay = Math.min(FIRST_RETRY_MS * 2 ** failures++, LONGEST_RETRY_MS);
    retry = window.setTimeout(connect, delay * (0.5 + Math.random() / 2));
    onLost();
  }

  function dropIfSilent() {
    if (Date.now() - heardAt > SILENCE_MS) drop();
  }

  function wake() {
    dropIfSilent();
    if (!socket) connect();
  }

  setInterval(dropIfSilent, 1000);
  addEventListener("online", wake);
  document.addEventListener("visibilitychange", wake);
  connect();
}
