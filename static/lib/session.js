// Signing out in one tab ends every tab of this browser. The hub also closes their sockets.

import { hubRoot, withQuery } from "./page.js";

const otherTabs = new BroadcastChannel(`livehub sign-out ${hubRoot.pathname}`);
let ended = false;

/** True from the moment that this tab starts to leave, after which it must take in nothing. */
export const hasSignedOut = () => ended;

export function leaveForSignIn() {
  ended = true;
  const next = location.href.slice(hubRoot.href.length).split("#")[0];
  location.assign(new URL(withQuery("sign-in", { next }), hubRoot));
}

otherTabs.onmessage = leaveForSignIn;

/** Tells whether the hub took it. The tabs leave only then, or the cookie would let them back in. */
export async function signOut() {
  const answer = await fetch(new URL("sign-out", hubRoot), { method: "POST" }).catch(() => null);
  if (!answer?.ok) return false;
  otherTabs.postMessage(null);
  leaveForSignIn();
  return true;
}
