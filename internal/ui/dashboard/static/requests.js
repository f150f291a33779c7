// Requests, and the one place that shows their errors.

/** A failure to reach the dashboard or its server. */
class Outage extends Error {}

/** @type {{error: unknown, form?: HTMLFormElement} | undefined} */
let shown;

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  try {
    const response = await fetch(url, options);
    const text = await response.text();
    if (response.ok) return text;
    throw response.status >= 500 ? new Outage(text) : new Error(text);
  } catch (error) {
    throw error instanceof TypeError ? new Outage("No answer has come. Try again: nothing is done twice.") : error;
  }
}

/**
 * Shows an error until it is closed or its cause is gone.
 * @param {unknown} error
 * @param {HTMLFormElement} [form] The form whose content may be the cause.
 */
export function showError(error, form) {
  shown = { error, form };
  document.querySelector("#problem p")?.replaceChildren(error instanceof Error ? error.message : String(error));
}

export function closeError() {
  shown = undefined;
  document.querySelector("#problem p")?.replaceChildren();
}

export function closeErrorOfOutage() {
  if (shown?.error instanceof Outage) closeError();
}

export function setUpErrors() {
  document.querySelector("#problem button")?.addEventListener("click", closeError);
  document.addEventListener("keydown", (event) => event.key === "Escape" && closeError());
  document.addEventListener("input", (event) => event.target instanceof Node && shown?.form?.contains(event.target) && closeError());
}
