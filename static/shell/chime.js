// A sound when an agent starts to wait for its person, for those who ask for one.

import { iconButton } from "../components/controls.js";
import { redraw } from "../lib/frame.js";
import { remembered } from "../lib/remembered.js";
import { isWait } from "../store/attention.js";

const SETTING = "livehub.sound";
const NOTES_HZ = [660, 880];
// Several agents that finish together make one sound.
const QUIET_MS = 3000;

let on = remembered(SETTING);
let playedAt = -Infinity;
/** @type {AudioContext | undefined} */
let audio;

function play() {
  playedAt = performance.now();
  audio ??= new AudioContext();
  // Browsers keep a page silent until someone has clicked in it.
  audio.resume();
  for (const [i, frequency] of NOTES_HZ.entries()) {
    const at = audio.currentTime + 0.14 * i;
    const volume = new GainNode(audio, { gain: 0 });
    volume.gain.setTargetAtTime(0.2, at, 0.005).setTargetAtTime(0, at + 0.03, 0.1);
    const note = new OscillatorNode(audio, { frequency });
    note.connect(volume).connect(audio.destination);
    note.start(at);
    note.stop(at + 0.7);
  }
}

function toggle() {
  on = !on;
  remembered(SETTING, on);
  if (on) play();
  redraw();
}

export const chimeButton = () =>
  iconButton("sound", "Sound when it is your turn", toggle, { "aria-pressed": String(on) });

/** @param {Incident[]} news */
export function chime(news) {
  if (on && performance.now() - playedAt >= QUIET_MS && news.some(isWait)) play();
}
