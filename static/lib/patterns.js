/**
 * As `matches` in hub/engine/policy.py: `*` stands for any text, and all else for itself.
 * @param {string} pattern @param {string} text
 */
export function matches(pattern, text) {
  const [first, ...inner] = pattern.split("*");
  const last = inner.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let from = first.length;
  for (const piece of inner) {
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return text.slice(from).endsWith(last);
}
