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
 * Sends a form with the same key until it has had an answer, so that a repetition creates nothing twice.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 */
async function post(form, fields) {
  const stored = `key ${form.action}`;
  const key = sessionStorage.getItem(stored) ?? crypto.randomUUID();
  sessionStorage.setItem(stored, key);
  fields.set("key", key);
  const answer = await request(form.action, { method: "POST", body: fields });
  sessionStorage.removeItem(stored);
  return answer;
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const message = form.querySelector("textarea")?.value;
  try {
    const { text, redirect } = await post(form, fieldsOf(form, event.submitter));
    closeError();
    if (message !== undefined) takeSent(message, redirect ? "" : text);
    for (const box of form.querySelectorAll("input")) box.checked = false;
    if (redirect) location.assign(redirect);
  } catch (error) {
    showError(error, form);
  } finally {
    form.ariaBusy = null;
  }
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
