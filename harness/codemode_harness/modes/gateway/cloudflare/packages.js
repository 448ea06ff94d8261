// What worker.js takes from npm. The install bundles it into one file of this name.
export { DynamicWorkerExecutor, sanitizeToolName } from "@cloudflare/codemode";
export { createCodeTool, generateTypes } from "@cloudflare/codemode/ai";
export { jsonSchema } from "ai";
export { createToolModelOutput, parseToolCall, prepareTools } from "ai/internal";
