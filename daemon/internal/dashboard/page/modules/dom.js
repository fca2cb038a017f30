// Builds elements and brings the page up to date with them. Every string becomes a text node, never markup.

export const byID = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) continue;
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const keyOf = (node) => node?.dataset?.key;

// Changes only what differs. An element with a data-key stays the same element wherever it moves in its
// list, so that focus, a choice and a click in progress stay with the thing that it stands for.
export function patch(parent, wanted) {
  const nodes = [...element("div", {}, wanted).childNodes];
  const keys = new Set(nodes.map(keyOf));
  const departed = (node) => keyOf(node) !== undefined && !keys.has(keyOf(node));
  [...parent.children].filter(departed).forEach(retire);
  const keyed = new Map([...parent.children].map((old) => [keyOf(old), old]));

  const rest = [...parent.childNodes].filter((old) => !departed(old));
  for (const next of nodes) {
    const old = keyOf(next) === undefined ? sameKind(rest[0], next) : keyed.get(keyOf(next));
    keyed.delete(keyOf(next));
    if (!old) {
      parent.insertBefore(next, rest[0] ?? null);
      continue;
    }
    while (rest[0] !== old && keyOf(rest[0]) === undefined) rest.shift().remove();
    if (rest[0] !== old) parent.insertBefore(old, rest[0]);
    rest.splice(rest.indexOf(old), 1);
    update(old, next);
  }
  rest.forEach((old) => old.remove());
}

const sameKind = (old, next) => (keyOf(old) === undefined && old?.nodeName === next.nodeName ? old : null);

// A row that is being pointed at or has the keyboard stays, with its buttons off, so that no other takes its place.
function retire(old) {
  if (old.matches(".row:has(button):is(:hover, :has(:focus-visible))")) old.classList.add("gone");
  else old.remove();
}

function update(old, next) {
  if (old.isEqualNode(next)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = next.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (name === "style") old.style.cssText = value; // the policy forbids setting it as an attribute
    else old.setAttribute(name, value);
  }
  patch(old, [...next.childNodes]);
}
