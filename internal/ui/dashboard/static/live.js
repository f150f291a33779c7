// The page's one stream of server-sent events.
import { redraw } from "./page.js";
import { addDelta, addEntry, dropDraft, followingEnd, lastSeq } from "./transcript.js";

/** @type {EventSource | undefined} */
let source;

/** Opens the stream anew, for the page's present address and from its last event. */
export function connect() {
  source?.close();
  const address = document.querySelector("main")?.dataset.live;
  if (!address || document.hidden) return;
  const url = new URL(address, location.href);
  for (const [name, value] of new URLSearchParams(location.search)) url.searchParams.append(name, value);
  url.searchParams.set("after", String(lastSeq()));

  const opened = (source = new EventSource(url));
  /** @type {(kind: string, handle: (piece: {id: string, text: string}, seq: number) => void) => void} */
  const on = (kind, handle) => opened.addEventListener(kind, (event) => followingEnd(() => handle(JSON.parse(event.data), Number(event.lastEventId))));
  on("region", ({ id, text }) => {
    const region = document.getElementById(id);
    if (region) redraw(region, text);
  });
  on("entry", ({ text }, seq) => addEntry(seq, text));
  on("delta", ({ id, text }) => addDelta(id, text));
  opened.onopen = () => {
    dropDraft(); // It would have a gap.
    showState("Live");
  };
  opened.onerror = () => showState(opened.readyState === EventSource.CLOSED ? "This link has expired" : "Reconnecting");
}

/** @param {string} state */
function showState(state) {
  const indicator = document.getElementById("connection");
  indicator?.replaceChildren(state);
  indicator?.classList.toggle("live", state === "Live");
}
