// Prints internal/models/catalogue.json: what the pinned Pi knows of the models that piloop can speak to.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";

/** @typedef {Record<string, unknown>} Compat */
/** @typedef {{input: number, output: number, cacheRead: number, cacheWrite: number}} Cost */
/**
 * @typedef {object} PiModel
 * @property {string} id
 * @property {string} api
 * @property {string} baseUrl
 * @property {boolean} reasoning
 * @property {string[]} input
 * @property {number} contextWindow
 * @property {number} maxTokens
 * @property {Cost} cost
 * @property {Record<string, string | null>} [thinkingLevelMap]
 * @property {Compat} [compat]
 * @property {Record<string, string>} [headers]
 */

const packages = new URL("../.tools/pi/node_modules/@earendil-works/", import.meta.url);
/** @param {string} path */
const load = (path) => import(new URL(path, packages).href);
/** @param {string} path */
const readJSON = (path) => JSON.parse(readFileSync(new URL(path, packages), "utf8"));

const { getBuiltinProviders, getBuiltinModels } = await load("pi-ai/dist/providers/all.js");
const { findEnvKeys } = await load("pi-ai/dist/env-api-keys.js");
const { defaultModelPerProvider } = await load("pi-coding-agent/dist/core/model-resolver.js");

const apis = ["anthropic-messages", "openai-completions", "openai-responses", "google-generative-ai"];
const subscriptions = ["github-copilot"];

/** A key is looked for in this order, and so is an id alone. Makers come before those who resell them. */
const first = ["anthropic", "openai", "openrouter", "google", "deepseek", "mistral", "xai", "moonshotai", "minimax", "zai", "meta", "xiaomi"];

/**
 * What Pi has in its code and not in its tables, and what piloop adds.
 * @type {Record<string, object>}
 */
const additions = {
  anthropic: { keyVariables: ["ANTHROPIC_API_KEY"], gatewayVariable: "ANTHROPIC_BASE_URL", defaultModel: "claude-sonnet-5-5" },
  openai: { gatewayVariable: "OPENAI_BASE_URL" },
  opencode: { sessionHeader: "x-opencode-session" },
  "opencode-go": { sessionHeader: "x-opencode-session" },
  "cloudflare-ai-gateway": { keyHeader: "cf-aig-authorization" },
};

/**
 * Pi has an API of its own for Mistral, which is that of OpenAI with fewer fields.
 * @param {PiModel} model
 * @returns {PiModel}
 */
function asCompletions(model) {
  if (model.api !== "mistral-conversations") return model;
  const compat = { supportsStore: false, maxTokensField: "max_tokens", supportsReasoningEffort: model.thinkingLevelMap !== undefined };
  return { ...model, api: "openai-completions", baseUrl: `${model.baseUrl}/v1`, compat };
}

/**
 * @param {Compat} compat
 * @param {(name: string, value: unknown) => boolean} keep
 * @returns {Compat | undefined}
 */
function filter(compat, keep) {
  const kept = Object.entries(compat).filter(([name, value]) => keep(name, value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** @param {PiModel[]} models of one provider and one API */
function endpointOf(models) {
  const shared = filter(models[0].compat ?? {}, (name, value) => models.every((model) => isDeepStrictEqual(model.compat?.[name], value)));
  return { baseURL: models[0].baseUrl.replaceAll("{", "${"), compat: shared };
}

/**
 * @param {PiModel} model
 * @param {Compat} shared
 */
function factsOf(model, shared) {
  const priced = model.cost.input > 0 || model.id.endsWith(":free"); // Pi writes 0 for a price that it does not know.
  return {
    id: model.id,
    api: model.api,
    contextWindow: model.contextWindow,
    maxTokens: model.maxTokens,
    images: model.input.includes("image") || undefined,
    reasoning: model.reasoning || undefined,
    levels: model.thinkingLevelMap,
    cost: priced ? model.cost : undefined,
    compat: filter(model.compat ?? {}, (name) => !(name in shared)),
  };
}

/** @param {string} name */
function providerOf(name) {
  const models = /** @type {PiModel[]} */ (getBuiltinModels(name)).map(asCompletions).filter((model) => model.baseUrl && apis.includes(model.api));
  const everyVariable = new Proxy({}, { get: () => "set" });
  const spoken = apis.filter((api) => models.some((model) => model.api === api));
  const endpoints = Object.fromEntries(spoken.map((api) => [api, endpointOf(models.filter((model) => model.api === api))]));
  return {
    name,
    keyVariables: findEnvKeys(name, everyVariable),
    defaultModel: defaultModelPerProvider[name],
    headers: models[0]?.headers,
    ...additions[name],
    endpoints,
    models: models.map((model) => factsOf(model, endpoints[model.api].compat ?? {})),
  };
}

/** The values that each compat field takes: a JSON type, or a list of words. */
function compatFields() {
  /** @type {Record<string, {type?: string, anyOf?: {const: string}[]}>} */
  const fields = readJSON("pi-coding-agent/schemas/models.schema.json").$defs.ProviderCompat.properties;
  return Object.fromEntries(Object.entries(fields).map(([name, field]) => [name, { type: field.type, words: field.anyOf?.map((word) => word.const) }]));
}

/** @param {ReturnType<typeof providerOf>} provider */
function print({ models, ...provider }) {
  return `${JSON.stringify(provider).slice(0, -1)},"models":[\n${models.map((model) => JSON.stringify(model)).join(",\n")}\n]}`;
}

const { version, author, license } = readJSON("pi-ai/package.json");
const credit = `Generated by make generate from the model catalogue of @earendil-works/pi-ai ${version}, by ${author}, under the ${license} licence.`;
const names = [...new Set([...first, ...getBuiltinProviders()])].filter((name) => !subscriptions.includes(name));
const providers = names.map(providerOf).filter((provider) => provider.models.length > 0);
console.log(`{"credit":${JSON.stringify(credit)},\n"compatFields":${JSON.stringify(compatFields())},\n"providers":[\n${providers.map(print).join(",\n")}\n]}`);
