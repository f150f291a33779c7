// Holds changes back while the pointer is pressed. Whatever moved between the press and the release would lose the click.

/** The longest hold, in milliseconds. The release of a press on a dropdown never reaches the page. */
const maxHold = 1000;

/** @type {(() => void)[]} */
const held = [];
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** @param {() => void} change */
export function whenReleased(change) {
  if (timer === undefined) change();
  else held.push(change);
}

/** @param {number} delay */
function holdFor(delay) {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = undefined;
    for (const change of held.splice(0)) change();
  }, delay);
}

export function setUpPointer() {
  document.addEventListener("pointerdown", () => holdFor(maxHold));
  for (const kind of ["pointerup", "pointercancel"]) document.addEventListener(kind, () => holdFor(0));
}
