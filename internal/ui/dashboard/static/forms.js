// Forms and keys.
import { connect } from "./live.js";
import { complain, request } from "./page.js";

/** @param {HTMLFormElement} form */
const fieldsOf = (form) => new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));

/** @param {SubmitEvent} event */
async function submit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const message = form.querySelector("textarea");
  const sent = message?.value ?? "";
  try {
    const response = await request(form.action, { method: "POST", body: fieldsOf(form) });
    complain("");
    if (response.redirected) location.assign(response.url);
    const typedSince = message?.value.replace(sent, "") ?? "";
    form.reset();
    if (message) message.value = typedSince;
  } catch (problem) {
    complain(problem);
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {KeyboardEvent} event */
function press(event) {
  const typing = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key === "Escape") complain("");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target instanceof HTMLTextAreaElement) event.target.form?.requestSubmit();
  if (event.key === "/" && !typing) {
    event.preventDefault();
    (document.getElementById("text") ?? document.getElementById("prompt"))?.focus();
  }
}

export function setUpForms() {
  document.addEventListener("submit", submit);
  document.addEventListener("keydown", press);
  // The second half of a double click could fall on the next call, which nobody has read.
  document.addEventListener("click", (event) => event.detail > 1 && event.target instanceof HTMLButtonElement && event.preventDefault());

  const filter = document.querySelector("form#filter");
  if (!(filter instanceof HTMLFormElement)) return;
  filter.addEventListener("submit", (event) => event.preventDefault());
  filter.addEventListener("input", () => {
    const query = new URLSearchParams([...fieldsOf(filter)].filter(([, value]) => value));
    history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
    connect();
  });
}
