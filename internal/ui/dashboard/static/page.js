// What any change to a page has to look after.

/** @type {[string, number][]} */
const units = [["d", 86400], ["h", 3600], ["min", 60]];

/** @param {ParentNode} within */
export function showTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const seconds = (Date.now() - date.getTime()) / 1000;
    const [unit, size] = units.find(([, size]) => seconds >= size) ?? ["", 0];
    time.textContent = unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
    time.title ||= date.toLocaleString();
  }
}

/** @param {unknown} problem An empty one takes the last away. */
export function complain(problem) {
  document.getElementById("problem")?.replaceChildren(problem instanceof Error ? problem.message : String(problem));
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Replaces a region's content, and keeps what the user has typed, opened and focused in it.
 * @param {Element} region
 * @param {string} html
 */
export function redraw(region, html) {
  const controls = () => [...region.querySelectorAll("a, button, input:not([type=hidden]), select, summary")];
  const nameOf = (/** @type {Element} */ control) => control.id || (control.getAttribute("href") ?? "") + control.firstChild?.textContent;
  const before = new Map(controls().map((control) => [nameOf(control), control]));
  const focused = document.activeElement;
  region.innerHTML = html;
  showTimes(region);
  for (const control of controls()) {
    const old = before.get(nameOf(control));
    if (old instanceof HTMLInputElement && control instanceof HTMLInputElement) [control.value, control.checked] = [old.value, old.checked];
    if (old instanceof HTMLSelectElement && control instanceof HTMLSelectElement) control.value = old.value;
    if (old?.tagName === "SUMMARY") control.parentElement?.toggleAttribute("open", old.parentElement?.hasAttribute("open"));
    if (old === focused && control instanceof HTMLElement) control.focus({ preventScroll: true });
  }
}
