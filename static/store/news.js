// Which incidents are news. Each is news once, however many alerts join it later.

/** The firing incidents that the page has told of, or that were there when it connected. @type {Set<string>} */
let known = new Set();

/** The incidents of which this frame is the first to call for a person. @param {Frame} frame */
export function newIncidents(frame) {
  if (frame.type === "snapshot") known = new Set(frame.incidents.map(({ id }) => id));
  /** @type {Incident[]} */
  const news = [];
  for (const incident of (frame.type === "delta" && frame.incidents) || []) {
    const { id, state, silenced, acknowledgedAtMs } = incident;
    if (state === "resolved") known.delete(id);
    else if (!known.has(id) && !silenced && acknowledgedAtMs == null) {
      known.add(id);
      news.push(incident);
    }
  }
  return news;
}
