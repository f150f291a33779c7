// Forms and keys.
import { takeSent } from "./composer.js";
import { connect } from "./live.js";
import { closeError, request, showError } from "./requests.js";

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter]
 */
const fieldsOf = (form, submitter) => new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));

/**
 * Posts with the same key until there has been an answer, so that a repetition creates nothing twice.
 * @param {string} action
 * @param {URLSearchParams} fields
 * @returns {Promise<{turn?: string, page?: string}>} The Turn that has been created, and the page to go to.
 */
async function post(action, fields) {
  const key = sessionStorage.getItem(`key ${action}`) ?? crypto.randomUUID();
  sessionStorage.setItem(`key ${action}`, key);
  fields.set("key", key);
  const answer = await request(action, { method: "POST", body: fields });
  dropKey(action);
  return JSON.parse(answer || "{}");
}

const dropKey = (/** @type {string} */ action) => sessionStorage.removeItem(`key ${action}`);

/** @param {SubmitEvent} event */
async function submit(event) {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || (submitter?.getAttribute("formmethod") ?? form.method) !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const text = form.querySelector("textarea")?.value ?? "";
  try {
    const { turn, page } = await post(submitter?.getAttribute("formaction") ?? form.action, fieldsOf(form, submitter));
    closeError();
    if (turn) takeSent({ turn, text });
    for (const box of form.querySelectorAll("input")) box.checked = false;
    if (page) location.assign(page);
  } catch (error) {
    showError(error, form);
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {Event} event A user who empties the box has given that message up, and may well send the same words as a new one. */
function edit({ target }) {
  if (target instanceof HTMLTextAreaElement && target.form && !target.value) dropKey(target.form.action);
}

/** @param {KeyboardEvent} event */
function press(event) {
  const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key === "/" && !typing) {
    event.preventDefault();
    (document.getElementById("text") ?? document.getElementById("prompt"))?.focus();
  }
}

export function setUpForms() {
  document.addEventListener("submit", submit);
  document.addEventListener("input", edit);
  document.addEventListener("keydown", press);

  const filter = document.querySelector("form#filter");
  if (!(filter instanceof HTMLFormElement)) return;
  filter.addEventListener("submit", (event) => event.preventDefault());
  filter.addEventListener("input", () => {
    const query = new URLSearchParams([...fieldsOf(filter)].filter(([, value]) => value));
    history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
    connect();
  });
}
