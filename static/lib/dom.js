// Views describe elements with `h`, and `render` changes only what differs. So focus, selection
// and scroll survive updates. Strings only ever become text nodes or attribute values.

/**
 * @typedef {Record<string, any>} Props
 * @typedef {{tag: string, props: Props, children: VNode[], text: string, dom?: any}} VNode
 * @typedef {VNode | string | number | false | null | undefined | Child[]} Child
 */

const TEXT = "#text";
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "line", "text", "title"]);
/** @type {Props} */
const NO_PROPS = {};
/** @type {WeakMap<Element, VNode[]>} */
const rendered = new WeakMap();

/**
 * Describe an element. Props are attributes, except `key` (identity among siblings), `class`
 * (added to the tag's), `style` (an object), `value`, `ref` and `on…` handlers.
 * @param {string} tag a name and classes, such as "a.button.primary"
 * @param {Props | null} [props]
 * @param {...Child} children
 * @returns {VNode}
 */
export function h(tag, props, ...children) {
  return { tag, props: props ?? NO_PROPS, children: flatten(children, []), text: "" };
}

/** @param {Element} parent @param {Child} content */
export function render(parent, content) {
  const children = flatten([content], []);
  patchChildren(parent, rendered.get(parent) ?? [], children);
  rendered.set(parent, children);
}

/** @param {Child[]} children @param {VNode[]} into */
function flatten(children, into) {
  for (const child of children) {
    if (child == null || child === false || child === "") continue;
    if (Array.isArray(child)) flatten(child, into);
    else if (typeof child === "object") into.push(child);
    else into.push({ tag: TEXT, props: NO_PROPS, children: [], text: String(child) });
  }
  return into;
}

/** @param {VNode} node */
function create(node) {
  if (node.tag === TEXT) {
    node.dom = document.createTextNode(node.text);
    return node.dom;
  }
  const [name] = node.tag.split(".");
  node.dom = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  if (name !== node.tag) setProp(node, "class", "");
  for (const child of node.children) node.dom.append(create(child));
  for (const prop in node.props) setProp(node, prop, node.props[prop]);
  return node.dom;
}

/** @param {VNode} old @param {VNode} node */
function patch(old, node) {
  node.dom = old.dom;
  if (node.tag === TEXT) {
    if (node.text === old.text) return;
    // Appending keeps a selection inside streaming text.
    if (node.text.startsWith(old.text)) node.dom.appendData(node.text.slice(old.text.length));
    else node.dom.data = node.text;
    return;
  }
  patchChildren(node.dom, old.children, node.children);
  for (const prop in old.props) {
    if (!(prop in node.props)) setProp(node, prop, null, old.props[prop]);
  }
  for (const prop in node.props) {
    if (node.props[prop] !== old.props[prop])
      setProp(node, prop, node.props[prop], old.props[prop]);
  }
}

/** @param {VNode} node @param {string} prop @param {any} value @param {any} [previous] */
function setProp({ dom, tag }, prop, value, previous) {
  if (prop === "key") return;
  if (prop === "ref") value?.(dom);
  else if (prop.startsWith("on")) dom[prop] = value;
  else if (prop === "style") setStyle(dom.style, value ?? NO_PROPS, previous ?? NO_PROPS);
  else if (prop === "class")
    dom.setAttribute(prop, [...tag.split(".").slice(1), value || ""].join(" "));
  else if (prop === "value") {
    if (dom.value !== String(value) || dom.localName === "option") dom.value = value ?? "";
  } else if (value == null || value === false) dom.removeAttribute(prop);
  else dom.setAttribute(prop, value === true ? "" : value);
}

/** The CSP forbids style attributes. @param {CSSStyleDeclaration} style @param {Props} next @param {Props} old */
function setStyle(style, next, old) {
  for (const name in old) if (!(name in next)) style.removeProperty(name);
  for (const name in next) if (next[name] !== old[name]) style.setProperty(name, next[name]);
}

/** A child without a key is known by its tag, and how many such came before. @param {VNode[]} nodes */
function identities(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return nodes.map(({ tag, props }) => {
    const name = `${tag} ${props.key ?? ""}`;
    const count = seen.get(name) ?? 0;
    seen.set(name, count + 1);
    return `${count} ${name}`;
  });
}

/** @param {Element} parent @param {VNode[]} olds @param {VNode[]} nodes */
function patchChildren(parent, olds, nodes) {
  const sameShape =
    olds.length === nodes.length &&
    nodes.every((node, i) => node.tag === olds[i].tag && node.props.key === olds[i].props.key);
  if (sameShape) {
    for (let i = 0; i < nodes.length; i++) patch(olds[i], nodes[i]);
    return;
  }
  const unused = new Map(identities(olds).map((identity, i) => [identity, olds[i]]));
  identities(nodes).forEach((identity, i) => {
    const old = unused.get(identity);
    unused.delete(identity);
    if (old) patch(old, nodes[i]);
    else create(nodes[i]);
  });
  for (const old of unused.values()) old.dom.remove();
  let cursor = parent.firstChild;
  for (const { dom } of nodes) {
    // Moving an element drops its focus, so its siblings move around it.
    if (dom === cursor || dom.contains(document.activeElement)) cursor = dom.nextSibling;
    else parent.insertBefore(dom, cursor);
  }
}
