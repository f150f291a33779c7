// A window on a Session's log: it grows at its end as events come, and at its beginning on request.
import { arrangeCalls } from "./calls.js";
import { request, showError } from "./requests.js";
import { showTimes } from "./times.js";

/** The most events that the page keeps while it follows the end. */
const maxEntries = 2000;

const transcript = document.getElementById("transcript");
const earlier = document.getElementById("earlier");
let last = Number(transcript?.dataset.last ?? 0);
/** @type {HTMLElement | undefined} */
let draft;
/** @type {boolean | undefined} Whether the end was in view as this frame began. */
let following;

export const lastSeq = () => last;
const firstSeq = () => Number(transcript?.firstElementChild?.id.replace("event-", "") ?? 0);
const scrollToEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/**
 * Keeps the end in view if it was. It measures once for each frame, however many changes that has.
 * @param {() => void} change
 */
export function followingEnd(change) {
  if (transcript && following === undefined) {
    following = scrollY + innerHeight > document.documentElement.scrollHeight - 60;
    requestAnimationFrame(() => {
      if (following) {
        while (transcript.childElementCount > maxEntries) transcript.firstElementChild?.remove();
        offerEarlier();
        scrollToEnd();
      }
      following = undefined;
    });
  }
  change();
}

function offerEarlier() {
  if (earlier) earlier.hidden = !(firstSeq() > 1);
}

/** @param {ParentNode} within */
function arrange(within) {
  showTimes(within);
  if (transcript && within.querySelector(".call, [data-call]")) arrangeCalls(transcript);
}

/**
 * @param {number} seq
 * @param {string} html
 */
export function addEntry(seq, html) {
  if (!transcript || seq <= last) return;
  last = seq;
  dropDraft();
  transcript.insertAdjacentHTML("beforeend", html);
  arrange(transcript.lastElementChild ?? transcript);
}

/**
 * @param {string} id
 * @param {string} text
 */
export function addDelta(id, text) {
  if (draft?.dataset.message !== id) {
    dropDraft();
    draft = Object.assign(document.createElement("div"), { className: "agent draft" });
    draft.dataset.message = id;
    transcript?.append(draft);
  }
  draft.append(text);
}

export function dropDraft() {
  draft?.remove();
  draft = undefined;
}

/** @param {HTMLElement} transcript */
async function loadEarlier(transcript) {
  const before = firstSeq();
  const html = await request(`${earlier?.dataset.from}&before=${before}`);
  if (firstSeq() !== before) return; // Another request was quicker.
  const fromEnd = document.documentElement.scrollHeight - scrollY;
  transcript.insertAdjacentHTML("afterbegin", html);
  arrange(transcript);
  offerEarlier();
  scrollTo(0, document.documentElement.scrollHeight - fromEnd);
}

/**
 * Goes to the event that the address names. One that is far back gets a page of its own.
 * @param {HTMLElement} transcript
 * @param {number} seq
 */
async function reveal(transcript, seq) {
  if (last - seq > maxEntries) return location.replace(`?from=${seq}`);
  while (firstSeq() > seq) await loadEarlier(transcript);
  document.getElementById(`event-${seq}`)?.scrollIntoView();
}

export function setUpTranscript() {
  if (!transcript) return;
  arrange(transcript);
  history.scrollRestoration = "manual";
  const wanted = Number(location.hash.replace("#event-", ""));
  if (wanted > 0) reveal(transcript, wanted).catch(showError);
  else if (!new URLSearchParams(location.search).has("from") && !("picked" in transcript.dataset)) scrollToEnd();
  earlier?.addEventListener("click", () => loadEarlier(transcript).catch(showError));
}
