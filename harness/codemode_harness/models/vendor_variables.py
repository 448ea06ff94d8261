"""The environment variables of model vendors and gateways, also of those that the harness doesn't serve."""

import os
import re

from codemode_tasks.credentials import credentials_in

_OF_A_VENDOR = re.compile(
    "(OPENAI|ANTHROPIC|CLAUDE|GOOGLE|GEMINI|VERTEX(AI)?|AZURE|AWS|OPENROUTER|DEEPSEEK|MISTRAL|CODESTRAL|GROQ"
    "|OLLAMA|XAI|GROK|TOGETHER(AI)?|FIREWORKS|COHERE|CO|PERPLEXITY(AI)?|PPLX|CEREBRAS|SAMBANOVA|NVIDIA|NEBIUS"
    "|DEEPINFRA|REPLICATE|HF|HUGGING_?FACE(HUB)?|MOONSHOT(AI)?|KIMI|DASHSCOPE|ALIBABA|QWEN|ZAI|ZHIPU(AI)?|MINIMAX"
    "|AI21|LLAMA|WATSONX|BASETEN|NOVITA|HYPERBOLIC|LITELLM|PORTKEY|HELICONE|(VERCEL_|PYDANTIC_)?AI_GATEWAY|LLM)_",
    re.IGNORECASE,
)
_LEADS_TO_A_MODEL = re.compile(
    "BASE_URL|API_BASE|ENDPOINT|HOST$|CREDENTIALS|KEY(_ID)?$|TOKEN(_FILE)?$", re.IGNORECASE
)


def vendors_keys() -> list[str]:
    theirs = {name: value for name, value in os.environ.items() if _OF_A_VENDOR.match(name)}
    return credentials_in(theirs, by_looks=False)


def leads_to_a_model(name: str) -> bool:
    """A vendor's key or address, with which a program could go round the meter. A region is neither."""
    return bool(_OF_A_VENDOR.match(name) and _LEADS_TO_A_MODEL.search(name))
