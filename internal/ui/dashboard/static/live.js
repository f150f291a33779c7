// The page's one stream of server-sent events.
import { whenReleased } from "./pointer.js";
import { redraw } from "./regions.js";
import { closeErrorOfOutage } from "./requests.js";
import { addDelta, addEntry, dropDraft, followingEnd, lastSeq } from "./transcript.js";

/** @type {EventSource | undefined} */
let source;
/** @type {Map<string, boolean>} For the regions that warn of old content, whether they do. The stream sends "outage" last. */
const warnings = new Map();

/** Opens the stream anew, for the page's present address and from its last event. */
export function connect() {
  source?.close();
  const address = document.querySelector("main")?.dataset.live;
  if (!address) return;
  if (document.hidden) return showState("Reconnecting");
  const url = new URL(address, location.href);
  for (const [name, value] of new URLSearchParams(location.search)) url.searchParams.append(name, value);
  url.searchParams.set("after", String(lastSeq()));

  const opened = (source = new EventSource(url));
  /** @type {(kind: string, handle: (piece: {id: string, text: string}, seq: number) => void) => void} */
  const on = (kind, handle) => opened.addEventListener(kind, (event) => {
    whenReleased(() => followingEnd(() => handle(JSON.parse(event.data), Number(event.lastEventId))));
  });
  on("region", ({ id, text }) => {
    redraw(id, text);
    if (id === "outage" || id === "unread") warnings.set(id, text !== "");
    if (warnings.has("outage")) showState([...warnings.values()].includes(true) ? "Out of date" : "Live");
  });
  on("entry", ({ text }, seq) => addEntry(seq, text));
  on("delta", ({ id, text }) => addDelta(id, text));
  opened.onopen = () => {
    dropDraft(); // It would have a gap.
    warnings.clear();
  };
  opened.onerror = () => showState(opened.readyState === EventSource.CLOSED ? "This link has expired" : "Reconnecting");
}

/** @param {string} state */
function showState(state) {
  const indicator = document.getElementById("connection");
  if (!indicator || indicator.textContent === state) return;
  indicator.textContent = state;
  indicator.classList.toggle("live", state === "Live");
  if (state === "Live") closeErrorOfOutage();
}
