// An agent on Vercel's AI SDK, with its code mode: the model writes JavaScript.
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { experimental_codeModeTool as codeMode } from "@ai-sdk/code-mode";
import { createMCPClient } from "@ai-sdk/mcp";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, isStepCount } from "ai";

const { OPENAI_BASE_URL: baseURL, OPENAI_API_KEY: apiKey, HARNESS_MCP_URL: url } = process.env;
const client = await createMCPClient({ transport: { type: "http", url } });
const tools = await client.tools();

const messages = [];
const counted = { requests: 0, input: 0, output: 0 };

async function answer(said) {
  messages.push({ role: "user", content: said });
  const result = await generateText({
    model: createOpenAICompatible({ name: "harness", baseURL, apiKey })("harness"),
    instructions: "Answer with the help of the tools.",
    messages,
    tools: { ...tools, code_mode: codeMode() },
    experimental_toolCallers: Object.fromEntries(Object.keys(tools).map((name) => [name, ["code_mode"]])),
    stopWhen: isStepCount(100),
  });
  messages.push(...result.responseMessages);
  counted.requests += result.steps.length;
  counted.input += result.totalUsage.inputTokens;
  counted.output += result.totalUsage.outputTokens;
  return result.text;
}

if (process.env.HARNESS_CONVERSATION) {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
} else {
  console.log(await answer(await text(process.stdin)));
}
await client.close();
console.error("counted", counted.requests, counted.input, counted.output);
