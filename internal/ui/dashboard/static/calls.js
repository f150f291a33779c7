// Gathers at each call in the transcript what later events say of it, and shows its state. spans.go uses the same words.

/** @param {Element} transcript */
export function arrangeCalls(transcript) {
  for (const piece of transcript.querySelectorAll("[data-call]")) {
    const call = document.getElementById(piece.getAttribute("data-call") ?? "");
    if (!call) continue; // It is in an earlier window.
    piece.removeAttribute("data-call");
    if (piece.matches(".result")) call.append(piece);
    else call.parentElement?.append(piece);
  }

  const open = [...transcript.querySelectorAll(".call.unanswered")];
  const states = open.map(stateOf);
  const severalAtOnce = states.filter((state) => state === "running").length > 1;
  open.forEach((call, i) => {
    const state = severalAtOnce && states[i] === "running" ? "started" : states[i];
    call.setAttribute("data-state", state);
    call.querySelector(".state")?.replaceChildren(state);
    call.classList.toggle("unanswered", !call.querySelector(".result"));
  });
}

/** @param {Element} call */
function stateOf(call) {
  const decision = call.parentElement?.querySelector("[data-decision]")?.getAttribute("data-decision");
  const result = call.querySelector(".result");
  const earlier = document.getElementById(call.getAttribute("data-waits-for") ?? "");
  if (decision === "deny") return "denied";
  if (result) return result.getAttribute("data-outcome") || "✓";
  if (document.getElementById("later")) return ""; // Its result is in a later window.
  if (earlier && !earlier.querySelector(".result")) return "queued";
  return call.hasAttribute("data-asks") && !decision ? "needs approval" : "running";
}
