// Makes a conversation fit when Pi's own compaction cannot: the window is smaller than it believes, one message
// fills it, or the summary has failed. Otherwise each later Turn would fail in the same way.
"use strict";

/** @typedef {import("@earendil-works/pi-coding-agent").AgentBeforeSettleEvent["context"]["contextEntries"][number]} Entry */
/** @typedef {Entry["messages"][number]} Message */

/** The relay's words for an overflow. */
const tooLong = "piloop: the prompt is too long";
/** The type of the message that repeats the prompt after a cut, and that of the entry which says that it was given up. */
const promptType = "piloop.prompt";
const withdrawnType = "piloop.withdrawn";
/** Fewer characters are not worth a cut. This many stay of a prompt that is too long. */
const minCharacters = 1000;

/**
 * Reports whether a request has failed for lack of room. Pi asks for fewer and fewer tokens as the window fills.
 * @param {Message | undefined} answer
 * @param {{contextWindow: number, maxTokens: number}} model
 */
function lacksRoom(answer, model) {
  if (answer?.role !== "assistant") return false;
  if (answer.stopReason === "error") return answer.errorMessage?.includes(tooLong) ?? false;
  const { output, totalTokens } = answer.usage;
  return answer.stopReason === "length" && output < Math.min(model.maxTokens, 1024) && totalTokens > model.contextWindow - 8192;
}

/** @param {Message} message */
function textOf(message) {
  if ("summary" in message) return message.summary;
  if (!("content" in message)) return "";
  if (typeof message.content === "string") return message.content;
  return message.content
    .map((block) => {
      if (block.type === "toolCall") return `${block.name} ${JSON.stringify(block.arguments)}`;
      return block.type === "text" ? block.text : "";
    })
    .join("\n");
}

/**
 * @param {string} text
 * @param {number} limit
 */
function clip(text, limit) {
  if (text.length <= limit) return text;
  const kept = Math.floor(limit / 2);
  return `${text.slice(0, kept)}\n[… ${text.length - 2 * kept} characters cut, since they did not fit …]\n${text.slice(-kept)}`;
}

/** @param {Entry} entry */
const isPrompt = (entry) =>
  entry.messages.some((message) => message.role === "user" || (message.role === "custom" && message.customType === promptType));

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
module.exports = function (pi) {
  /** @type {Message | undefined} */
  let answer;
  let promptHasFitted = false;

  pi.on("message_end", ({ message }, { model }) => {
    if (message.role !== "assistant" || !model) return;
    answer = message;
    promptHasFitted ||= message.stopReason !== "error" && !lacksRoom(message, model);
  });

  pi.on("agent_before_settle", ({ context }, { model }) => {
    if (!model || !lacksRoom(answer, model)) return undefined;
    answer = undefined;
    const promptEntry = context.contextEntries.findLast(isPrompt);
    const prompt = promptEntry?.messages.map(textOf).join("\n") ?? "";
    const others = context.contextEntries.filter((entry) => entry !== promptEntry).flatMap((entry) => entry.messages);
    const system = others.filter((message) => message.role === "system");
    const history = others.filter((message) => message.role !== "system");
    const systemSize = JSON.stringify(system).length;
    const historySize = JSON.stringify(history).length;

    // The history is not given up for a prompt that is itself too long, nor if it is too little to help.
    const promptIsTooLong = !promptHasFitted && prompt.length > systemSize + historySize;
    if (promptIsTooLong || historySize < Math.max(minCharacters, (systemSize + prompt.length) / 10)) {
      const withdrawn = { type: /** @type {const} */ ("custom"), customType: withdrawnType };
      if (!promptEntry) return { entries: [withdrawn] };
      const replacement = { content: clip(prompt, minCharacters) };
      return { entries: [{ type: "context_edit", targetId: promptEntry.sourceEntry.id, replacement }, withdrawn] };
    }

    const transcript = history.map((message) => `[${message.role}]\n${textOf(message)}`).join("\n\n");
    const summary = clip(transcript, Math.min(Math.max(transcript.length / 3, minCharacters / 2), model.contextWindow));
    const again = { type: /** @type {const} */ ("custom_message"), customType: promptType, content: prompt, display: false };
    return { entries: [{ type: "compaction", summary, firstKeptEntryId: null }, ...(prompt ? [again] : [])], continue: true };
  });
};
