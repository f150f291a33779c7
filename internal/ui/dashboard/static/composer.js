// The message that the user types. It outlasts the page, and comes back if its Turn does not start.

/** How many sent messages are kept. */
const maxSent = 8;

const prompt = document.querySelector("textarea");
const draftKey = `draft ${prompt?.form?.action}`;

/** @typedef {{turn: string, text: string}} Sent */

/** @returns {Sent[]} */
const loadSent = () => JSON.parse(sessionStorage.getItem("sent") ?? "[]");
const saveSent = (/** @type {Sent[]} */ sent) => sessionStorage.setItem("sent", JSON.stringify(sent.slice(-maxSent)));

/** @param {string} text */
function setText(text) {
  if (prompt) prompt.value = text;
  sessionStorage.setItem(draftKey, text);
}

/**
 * Takes a message out of the box, and leaves what was typed since.
 * @param {Sent} message
 */
export function takeSent(message) {
  setText(prompt?.value.replace(message.text, "") ?? "");
  saveSent([...loadSent(), message]);
  restoreRefused();
}

function restoreRefused() {
  for (const card of document.querySelectorAll(".refused")) {
    const sent = loadSent();
    const message = sent.find(({ turn }) => turn === card.getAttribute("data-turn"));
    if (!message) continue;
    saveSent(sent.filter((other) => other !== message));
    setText([prompt?.value, message.text].filter(Boolean).join("\n\n"));
  }
}

export function setUpComposer() {
  if (!prompt) return;
  prompt.value ||= sessionStorage.getItem(draftKey) ?? "";
  restoreRefused();
  prompt.addEventListener("input", () => sessionStorage.setItem(draftKey, prompt.value));
  prompt.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && prompt.form?.requestSubmit());
  document.addEventListener("redraw", restoreRefused);
}
