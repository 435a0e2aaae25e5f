// Builds elements, and brings those on the page up to date in place.

const HANDLERS = ["onclick", "onchange"];

/** `h("td.number", {title}, ...children)`. A string child is always text, never markup. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    // The content security policy forbids style attributes, but not the style object.
    if (name === "style") Object.assign(element.style, value);
    else if (HANDLERS.includes(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}

/** Reuses nodes, so that focus, selection, scroll and open details outlast a refresh. */
export function update(parent, ...children) {
  const focused = document.activeElement;
  updateChildren(parent, [...h("div", children).childNodes]);
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/** Siblings that come and go are told apart by `data-key`, and others by their order. */
function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
}

function updateChildren(parent, wanted) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  }
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((fresh, index) => {
    const node = kept[index] ?? fresh;
    const occupant = parent.childNodes[index] ?? null;
    if (node !== occupant) parent.insertBefore(node, occupant);
    if (node !== fresh) updateNode(node, fresh);
  });
}

function updateNode(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  // A custom element with this method looks after its own children.
  if (node.updateFrom) return node.updateFrom(fresh);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else if (name === "style") node.style.cssText = fresh.style.cssText;
    else node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = fresh[name];
  const chosen = fresh.value;
  updateChildren(node, [...fresh.childNodes]);
  if (node instanceof HTMLSelectElement && node.value !== chosen) node.value = chosen;
}
