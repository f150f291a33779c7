// Keeps Pi's edit from changing bytes that it was not asked to, and its read from garbling a file in silence.
"use strict";

const { isUtf8 } = require("node:buffer");
const fs = require("node:fs");
const path = require("node:path");

/**
 * Reads the file that Pi's tools would take the path for. They also try other spaces, accents and apostrophes.
 * @param {unknown} given
 * @param {string} cwd
 * @returns {Buffer | undefined}
 */
function read(given, cwd) {
  if (typeof given !== "string") return undefined;
  const written = given.startsWith("file://")
    ? require("node:url").fileURLToPath(given)
    : given.replace(/^~(?=\/|$)/, require("node:os").homedir());
  const spellings = [written, written.replace(/\p{Zs}/gu, " ")].flatMap((name) => {
    const accents = [name, name.normalize("NFD")];
    return [name, name.replace(/ (AM|PM)\./gi, "\u202F$1."), accents[1], ...accents.map((each) => each.replaceAll("'", "\u2019"))];
  });
  const file = spellings.map((name) => path.resolve(cwd, name)).find((each) => fs.existsSync(each));
  return file && fs.statSync(file).isFile() ? fs.readFileSync(file) : undefined;
}

/** @param {string} text */
const withLineFeeds = (text) => text.replace(/\r\n?/g, "\n");

/**
 * Leaves out all that Pi overlooks when it seeks a similar text, and more.
 * @param {string} text
 */
const roughly = (text) => text.normalize("NFKC").replace(/[\s\p{P}\u2212]/gu, "");

/**
 * @param {Buffer} content
 * @param {{oldText: string}[]} edits
 * @returns {string | undefined} why the edits would do harm
 */
function whyUnsafe(content, edits) {
  if (!isUtf8(content)) {
    return "it is not UTF-8, and this tool would replace its other bytes. " +
      "Change it with bash, as with LC_ALL=C sed -i, in its own encoding";
  }
  // For text that is only similar, Pi would rewrite the quotes, dashes and spaces of each line that it touches.
  // Any other is left to Pi, since an earlier call of the same answer may yet write it.
  const text = withLineFeeds(content.toString());
  const missing = edits.findIndex(({ oldText }) => !text.includes(withLineFeeds(oldText)) && roughly(text).includes(roughly(oldText)));
  return missing < 0 ? undefined : `the oldText of edit ${missing + 1} is not in it. Read the file again, and copy the text exactly`;
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
module.exports = function (pi) {
  pi.on("tool_call", (event, context) => {
    if (event.toolName !== "edit") return undefined;
    const input = /** @type {{path: string, edits: {oldText: string}[]}} */ (event.input);
    const content = read(input.path, context.cwd);
    const cause = content && whyUnsafe(content, input.edits);
    return cause ? { block: true, reason: `${input.path} is unchanged: ${cause}.` } : undefined;
  });

  pi.on("tool_result", (event, context) => {
    const [first] = event.content;
    if (event.toolName !== "read" || event.isError || first?.type !== "text" || !/[\uFFFD\0]/.test(first.text)) return undefined;
    const content = read(event.input.path, context.cwd);
    if (!content || (isUtf8(content) && !content.includes(0))) return undefined;
    const note = "[This file is not UTF-8 text, so some of it is shown wrongly. " +
      "Do not write it back from this. Use iconv or xxd to see it as it is.]";
    return { content: [{ type: "text", text: `${first.text}\n\n${note}` }] };
  });
};
