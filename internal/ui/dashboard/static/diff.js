// Loads the lines of each file that is open, and loads them again when the file has changed.
import { morph } from "./morph.js";
import { request } from "./requests.js";

let loading = false;

/** @param {Element} file */
const isStale = (file) => file.querySelector(".lines")?.getAttribute("data-version") !== file.getAttribute("data-version");

/** @param {Element} file */
async function load(file) {
  const lines = file.querySelector(".lines");
  if (!lines) return;
  lines.setAttribute("data-version", file.getAttribute("data-version") ?? "");
  const template = document.createElement("template");
  try {
    template.innerHTML = await request(file.getAttribute("data-from") ?? "");
  } catch (error) {
    template.content.append(Object.assign(document.createElement("p"), { className: "error", textContent: `${error}` }));
  }
  morph(lines, template.content);
}

/** It loads one file at a time, since a browser has few connections. */
async function loadOpenFiles() {
  if (loading) return;
  loading = true;
  for (let file; (file = [...document.querySelectorAll("details.file[open]")].find(isStale)); ) await load(file);
  loading = false;
}

/** @param {Event} event */
function toggle({ target }) {
  // To close and open a file tries again after a failure.
  if (target instanceof HTMLDetailsElement && !target.open) target.querySelector(".lines:has(.error)")?.removeAttribute("data-version");
  loadOpenFiles();
}

export function setUpDiff() {
  document.addEventListener("toggle", toggle, true);
  document.addEventListener("redraw", loadOpenFiles);
  loadOpenFiles();
}
