// The message that the user types. It outlasts the page, and comes back if its Turn does not start.

const prompt = document.querySelector("textarea");
const draftKey = `draft ${prompt?.form?.action}`;
const sentKey = (/** @type {string} */ turn) => `sent ${prompt?.form?.action} ${turn}`;

/** @param {string} text */
function setText(text) {
  if (prompt) prompt.value = text;
  sessionStorage.setItem(draftKey, text);
}

/**
 * Takes a message out of the box, and leaves what was typed since.
 * @param {string} text
 * @param {string} turn The Turn that it has become, if this page will hear of that.
 */
export function takeSent(text, turn) {
  setText(prompt?.value.replace(text, "") ?? "");
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(sentKey(""))) sessionStorage.removeItem(key);
  if (turn) sessionStorage.setItem(sentKey(turn), text);
  restoreRefused();
}

function restoreRefused() {
  const key = sentKey(document.getElementById("refused")?.dataset.turn ?? "");
  const text = sessionStorage.getItem(key);
  if (!text || prompt?.value) return;
  sessionStorage.removeItem(key);
  setText(text);
}

export function setUpComposer() {
  if (!prompt) return;
  prompt.value ||= sessionStorage.getItem(draftKey) ?? "";
  restoreRefused();
  prompt.addEventListener("input", () => sessionStorage.setItem(draftKey, prompt.value));
  prompt.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && prompt.form?.requestSubmit());
  document.addEventListener("redraw", restoreRefused);
}
