// The server renders all HTML. These scripts put it in place as it arrives, and send the forms.
import { setUpComposer } from "./composer.js";
import { setUpDiff } from "./diff.js";
import { setUpForms } from "./forms.js";
import { connect } from "./live.js";
import { setUpPointer } from "./pointer.js";
import { setUpRegions } from "./regions.js";
import { setUpErrors } from "./requests.js";
import { showTimes } from "./times.js";
import { setUpTranscript } from "./transcript.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme")?.addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
});

showTimes(document);
setInterval(() => showTimes(document), 10_000);
setUpErrors();
setUpPointer();
setUpRegions();
setUpForms();
setUpComposer();
setUpDiff();
setUpTranscript();
connect();
// A browser has only six connections to a server, so a tab that nobody sees gives up its own.
document.addEventListener("visibilitychange", connect);
