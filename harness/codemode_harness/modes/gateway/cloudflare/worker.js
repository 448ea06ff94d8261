// Cloudflare's code tool before an MCP server, and itself behind one. This runs on workerd.
// All that the model reads is written by their package and the AI SDK.
import * as sdk from "packages.js";

const MCP_VERSION = "2025-06-18";
const MOST_AT_ONCE = 6; // As many connections as a deployed Worker may open.
const NEVER = 2 ** 31 - 1; // Their timeout would count the waits for tools.
const OUT_OF_MEMORY = "Error: Worker has exceeded memory limit."; // An error of the code's own has a prefix.

let server; // The MCP server that has the tools, once `connect` has run.
let lastId = 0;

async function post(env, message) {
  const response = await env.TOOLS.fetch(server.url, {
    method: "POST",
    headers: { "content-type": "application/json", accept: "application/json, text/event-stream", ...server.headers },
    body: JSON.stringify({ jsonrpc: "2.0", ...message }),
  });
  if (!response.ok) throw new Error(`The tools' server answered HTTP ${response.status}.`);
  const session = response.headers.get("mcp-session-id");
  if (session) server.headers["mcp-session-id"] = session;
  const text = await response.text();
  if (!response.headers.get("content-type")?.startsWith("text/event-stream")) return text && JSON.parse(text);
  const events = text.split("\n").filter((line) => /^data: ?\{/.test(line));
  return events.map((line) => JSON.parse(line.slice(5))).find((event) => event.id === message.id && !event.method);
}

async function request(env, method, params) {
  const { result, error } = await post(env, { id: ++lastId, method, params });
  if (error) throw new Error(error.message);
  return result;
}

async function connect(env, url) {
  server = { url, headers: {} };
  const clientInfo = { name: "cloudflare-codemode", version: "1" };
  const hello = await request(env, "initialize", { protocolVersion: MCP_VERSION, capabilities: {}, clientInfo });
  server.headers["mcp-protocol-version"] = hello.protocolVersion;
  await post(env, { method: "notifications/initialized" });
  server.tools = (await request(env, "tools/list", {})).tools;
  const names = Map.groupBy(server.tools.map((tool) => tool.name), sdk.sanitizeToolName);
  for (const [name, same] of names) {
    if (same.length > 1) throw new Error(`Its code would call ${same.join(" and ")} by one name, ${name}. Rename one.`);
  }
  server.types = sdk.generateTypes(toolSet());
}

// MCP puts a result that is no object in {"result": ...}. Code is told, and handed, what is inside.
function isWrapper(schema) {
  const isMarked = schema?.["x-fastmcp-wrap-result"] || schema?.title?.endsWith("Output");
  return isMarked && Object.keys(schema.properties ?? {}).join() === "result";
}

function resultSchema(schema) {
  if (!isWrapper(schema)) return schema;
  return { $defs: schema.$defs, definitions: schema.definitions, ...schema.properties.result };
}

function resultValue(tool, { content, structuredContent, isError }) {
  const text = () => content.flatMap((block) => block.text ?? []).join("\n");
  if (isError) throw new Error(text() || "The tool failed."); // Their code takes an empty error for a success.
  return isWrapper(tool.outputSchema) ? structuredContent.result : (structuredContent ?? text());
}

function toolSet(call) {
  const entry = (tool) => ({
    description: tool.description,
    inputSchema: sdk.jsonSchema(tool.inputSchema),
    outputSchema: tool.outputSchema && sdk.jsonSchema(resultSchema(tool.outputSchema)),
    execute: async (input = {}) => {
      const kind = input === null ? "null" : Array.isArray(input) ? "array" : typeof input;
      if (kind !== "object") throw new Error(`Invalid input: expected object, received ${kind}`);
      return resultValue(tool, await call({ name: tool.name, arguments: input }));
    },
  });
  return Object.fromEntries(server.tools.map((tool) => [tool.name, entry(tool)]));
}

// The loader, which also tells of code that throws. Their executor takes what has no message for a success.
function watched(loader, threw) {
  const disposing = (stub, methods) => ({ ...methods, [Symbol.dispose]: () => stub[Symbol.dispose]?.() });
  const entrypoint = (stub) => disposing(stub, {
    async evaluate(...given) {
      const response = await stub.evaluate(...given);
      if ("error" in response) threw();
      return response;
    },
  });
  const worker = (stub) => disposing(stub, { getEntrypoint: () => entrypoint(stub.getEntrypoint()) });
  return { load: (code) => worker(loader.load(code)) };
}

function codeTools(env, call, threw) {
  const loader = watched(env.LOADER, threw);
  const executor = new sdk.DynamicWorkerExecutor({ loader, globalOutbound: null, timeout: NEVER });
  return { codemode: sdk.createCodeTool({ tools: [{ tools: toolSet(call), types: server.types }], executor }) };
}

// One block's calls, and its clock, which stands still while a call is under way.
class Block {
  #calls = new Set();
  #waiting = [];
  #timer;
  #resumed;
  #expired = Promise.withResolvers();

  constructor(env) {
    this.env = env;
    this.millisecondsLeft = env.LIMITS.seconds * 1000;
  }

  call(params) {
    if (!this.#calls.size) this.#pause();
    const turn = this.#calls.size >= MOST_AT_ONCE && new Promise((go) => this.#waiting.push(go));
    const call = Promise.resolve(turn).then(() => request(this.env, "tools/call", params)).finally(() => {
      this.#calls.delete(call);
      this.#waiting.shift()?.();
      if (!this.#calls.size) this.#resume();
    });
    this.#calls.add(call);
    return call;
  }

  // The work's outcome, or nothing if time ran out. Calls that the code didn't await are seen to their end.
  async outcome(work) {
    this.#resume();
    const ended = work.then((output) => ({ output }), (output) => ({ output, errorMode: "text" }));
    const outcome = await Promise.race([ended, this.#expired.promise]);
    // The result overtakes such calls. One pause lets them arrive, but about one in fifty ends at once.
    for (let pauses = 0; pauses < 4; pauses++) await scheduler.wait(0);
    while (this.#calls.size) await Promise.allSettled(this.#calls);
    this.#pause();
    return this.millisecondsLeft > 0 && outcome;
  }

  #resume() {
    this.#resumed = Date.now();
    this.#timer = setTimeout(() => this.#expired.resolve(), this.millisecondsLeft);
  }

  #pause() {
    clearTimeout(this.#timer);
    this.millisecondsLeft -= Date.now() - this.#resumed;
  }
}

function answer(env, text, status, isError = true) {
  const bytes = new TextEncoder().encode(text);
  const limit = env.LIMITS.output_bytes;
  const dropped = Math.max(0, bytes.length - limit);
  if (dropped) {
    const end = Math.floor(limit / 5);
    const decode = (part) => new TextDecoder().decode(part).replace(/^\uFFFD+|\uFFFD$/g, "");
    text = decode(bytes.subarray(0, limit - end)) + decode(bytes.subarray(bytes.length - end));
  }
  return { content: [{ type: "text", text }], isError, _meta: { status, dropped } };
}

async function callTool(env, { name, arguments: input = {} }) {
  const block = new Block(env);
  let status = "ok";
  const tools = codeTools(env, (params) => block.call(params), () => (status = "error"));
  const toolCall = { type: "tool-call", toolCallId: "call", toolName: name, input: JSON.stringify(input) };
  const parsed = await sdk.parseToolCall({ toolCall, tools });
  if (parsed.invalid) return answer(env, String(parsed.error), null);
  const outcome = await block.outcome(tools.codemode.execute(parsed.input));
  if (!outcome) return answer(env, "", "timeout");
  const { type, value } = await sdk.createToolModelOutput(outcome).catch(
    (output) => sdk.createToolModelOutput({ output, errorMode: "text" }), // JSON has no BigInt and no cycle.
  );
  if (type === "json") return answer(env, JSON.stringify(value), status, false);
  return answer(env, value, value === OUT_OF_MEMORY ? "memory" : "error");
}

const methods = {
  connect: async (env, { url }) => connect(env, url).then(() => ({})),
  ping: async () => ({}),
  initialize: async () => ({
    protocolVersion: MCP_VERSION,
    capabilities: { tools: {} },
    serverInfo: { name: "cloudflare-codemode", version: "1" },
  }),
  "tools/list": async (env) => {
    const offered = await sdk.prepareTools({ tools: codeTools(env) });
    return { tools: offered.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })) };
  },
  "tools/call": callTool,
};

export default {
  async fetch(incoming, env) {
    if (incoming.method !== "POST") return new Response(null, { status: 405 });
    const { id, method, params } = await incoming.json();
    if (id === undefined) return new Response(null, { status: 202 });
    const reply = (fields) => Response.json({ jsonrpc: "2.0", id, ...fields });
    if (!Object.hasOwn(methods, method)) return reply({ error: { code: -32601, message: "Method not found" } });
    return methods[method](env, params).then(
      (result) => reply({ result }),
      (error) => reply({ error: { code: -32603, message: error.message } }),
    );
  },
};
