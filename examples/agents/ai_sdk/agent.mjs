// An agent on Vercel's AI SDK, with its code mode: the model writes JavaScript.
import { text } from "node:stream/consumers";
import { experimental_codeModeTool as codeMode } from "@ai-sdk/code-mode";
import { createMCPClient } from "@ai-sdk/mcp";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, isStepCount } from "ai";

const { OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, HARNESS_MCP_URL: url } = process.env;
const client = await createMCPClient({ transport: { type: "http", url } });
const tools = await client.tools();

const result = await generateText({
  model: createOpenAICompatible({ name: "harness", baseURL, apiKey })("harness"),
  instructions: "Answer with the help of the tools.",
  prompt: await text(process.stdin),
  tools: { ...tools, code_mode: codeMode() },
  experimental_toolCallers: Object.fromEntries(Object.keys(tools).map((name) => [name, ["code_mode"]])),
  stopWhen: isStepCount(100),
});
await client.close();
console.log(result.text);
console.error("counted", result.steps.length, result.totalUsage.inputTokens, result.totalUsage.outputTokens);
