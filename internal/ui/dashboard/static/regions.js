// Puts the server's regions in place, without taking a click or the focus from the user.
import { morph } from "./morph.js";
import { showTimes } from "./times.js";

/** For how long, in milliseconds, a button that has just appeared or moved takes no click. */
const settleTime = 1000;

/** @type {WeakMap<Element, ReturnType<typeof setTimeout>>} */
const settleTimers = new WeakMap();
/** Whether the user has decided on a call, and has done nothing since. */
let awaitsDecision = false;

/**
 * Redraws a region, and then sends the document the event "redraw".
 * @param {string} id
 * @param {string} html
 */
export function redraw(id, html) {
  const region = document.getElementById(id);
  if (!region) return;
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  showTimes(template.content);

  const before = positions();
  const focused = document.activeElement;
  const wasDeciding = Boolean(focused?.closest(".decision"));
  morph(region, template.content);
  if (focused instanceof HTMLElement && focused.isConnected) focused.focus({ preventScroll: true }); // A move takes the focus away.
  else awaitsDecision = wasDeciding;
  if (awaitsDecision) focusNextDecision();
  for (const [button, position] of positions()) if (before.get(button) !== position) settle(button);
  document.dispatchEvent(new Event("redraw"));
}

/** It focuses no button, so that a key which is pressed twice decides nothing. */
function focusNextDecision() {
  const next = document.querySelector(".decision");
  const target = next ?? document.getElementById("prompt") ?? document.getElementById("main");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  awaitsDecision = !next;
}

/** Returns where the buttons are whose click cannot be taken back. */
function positions() {
  return new Map([...document.querySelectorAll("form[data-final] button")].map((button) => {
    const { x, y } = button.getBoundingClientRect();
    return [button, `${Math.round(x)} ${Math.round(y)}`];
  }));
}

/** @param {Element} button */
function settle(button) {
  clearTimeout(settleTimers.get(button));
  button.toggleAttribute("data-settling", true);
  settleTimers.set(button, setTimeout(() => button.removeAttribute("data-settling"), settleTime));
}

/** @param {MouseEvent} event */
function refuseWrongClick(event) {
  if (!(event.target instanceof HTMLButtonElement)) return;
  const byPointer = event.detail > 0;
  const secondOfTwo = event.detail > 1;
  if (secondOfTwo || byPointer && event.target.hasAttribute("data-settling")) event.preventDefault();
}

export function setUpRegions() {
  for (const button of positions().keys()) settle(button);
  document.addEventListener("click", refuseWrongClick);
  for (const kind of ["pointerdown", "keydown"]) document.addEventListener(kind, () => (awaitsDecision = false));
}
