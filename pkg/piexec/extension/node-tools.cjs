// Offers the model the tools that the node agent runs, subagents and MCP servers, and passes each call on to it.
"use strict";

const fs = require("node:fs");

/** @typedef {{name: string, description: string, schema: any, sequential: boolean}} Tool */
/** @typedef {{text: string, images?: {mimeType: string, data: string}[], failed: boolean}} Result */

/** The node agent writes it just before the prompt, when the MCP servers have answered. */
const offerFile = `${__dirname}/node-tools.json`;

/**
 * fetch would give up on an answer after five minutes.
 * @param {string} url
 * @param {string} body
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<string>}
 */
function post(url, body, signal) {
  const headers = { Authorization: `Bearer ${process.env.SANDBASE_PI_API_KEY}` };
  return new Promise((resolve, reject) => {
    const request = require("node:http").request(url, { method: "POST", headers, signal, agent: false }, (response) => {
      require("node:stream/consumers")
        .text(response)
        .then((text) => (response.statusCode === 200 ? resolve(text) : reject(new Error(text))), reject);
    });
    request.on("error", reject).end(body);
  });
}

/**
 * Drops a pattern in another language's syntax, for which Pi would fail each call. The server still checks it.
 * @param {string} key
 * @param {unknown} value
 */
function withoutForeignPattern(key, value) {
  try {
    if (key === "pattern" && typeof value === "string") new RegExp(value, "u");
    return value;
  } catch {
    return undefined;
  }
}

/**
 * Pi has rounded such a number, and a rounded id would name something else.
 * @param {string} key
 * @param {unknown} value
 */
function refuseRounded(key, value) {
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new Error(`${key} has too many digits to be passed exactly, so nothing was called`);
  }
  return value;
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
module.exports = function (pi) {
  let calls = 0;
  let instructions = "";

  /**
   * @param {string} url
   * @param {Tool} tool
   */
  function register(url, { name, description, schema, sequential }) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: schema,
      executionMode: sequential ? "sequential" : undefined,
      async execute(_id, input, signal) {
        calls++;
        const body = JSON.stringify({ number: calls, name, input }, refuseRounded);
        /** @type {Result} */
        const { text, images = [], failed } = JSON.parse(await post(url, body, signal));
        const pictures = images.map((image) => ({ type: /** @type {const} */ ("image"), ...image }));
        if (failed) throw new Error(text);
        return { content: [{ type: "text", text }, ...pictures], details: undefined };
      },
    });
  }

  pi.on("input", () => {
    if (!fs.existsSync(offerFile)) return;
    /** @type {{url: string, tools: Tool[], instructions: string}} */
    const offer = JSON.parse(fs.readFileSync(offerFile, "utf8"), withoutForeignPattern);
    for (const tool of offer.tools) register(offer.url, tool);
    instructions = offer.instructions;
  });

  pi.on("before_agent_start", (event) => {
    if (instructions) event.systemPromptOptions.sections.mcp_instructions = instructions;
  });
};
