// The one way in which a page changes what it shows. It touches only what differs, so whatever the user has typed, opened,
// focused or is about to click stays the same element.

/** These attributes belong to the user or to a script, and not to the server. */
const ownAttributes = new Set(["open", "aria-busy", "data-settling"]);

/**
 * Gives an element the children that another has.
 * @param {Element} shown
 * @param {ParentNode} wanted
 */
export function morph(shown, wanted) {
  const kept = pair(shown, wanted);
  let next = shown.firstChild;
  for (const node of [...wanted.childNodes]) {
    if (node instanceof Text && next instanceof Text) {
      if (next.data !== node.data) next.data = node.data;
      next = next.nextSibling;
      continue;
    }
    next = dropText(next);
    const old = kept.get(node);
    if (old && old === next) next = old.nextSibling;
    else shown.insertBefore(old ?? node, next);
    if (old && node instanceof Element) update(old, node);
  }
  dropText(next);
}

/**
 * Finds the shown element for each wanted one: the one with its id, or else the next of its kind. It removes the others.
 * @param {Element} shown
 * @param {ParentNode} wanted
 */
function pair(shown, wanted) {
  const keyOf = (/** @type {Element} */ element) => `${element.tagName}#${element.id}`;
  const unpaired = Map.groupBy(shown.children, keyOf);
  /** @type {Map<Node, Element | undefined>} */
  const kept = new Map();
  for (const element of wanted.children) kept.set(element, unpaired.get(keyOf(element))?.shift());
  for (const element of [...unpaired.values()].flat()) element.remove();
  return kept;
}

/**
 * Removes the text from a node on, and returns the element after it.
 * @param {ChildNode | null} node
 */
function dropText(node) {
  while (node instanceof Text) {
    const text = node;
    node = node.nextSibling;
    text.remove();
  }
  return node;
}

/**
 * @param {Element} shown
 * @param {Element} wanted
 */
function update(shown, wanted) {
  if (shown.hasAttribute("data-filled-by-script") || shown.isEqualNode(wanted)) return;
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (ownAttributes.has(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  morph(shown, wanted);
}
