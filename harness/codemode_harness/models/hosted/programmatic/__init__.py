"""Anthropic's and OpenAI's programmatic tool calling, which pydantic-ai doesn't carry.

pydantic-ai and the vendor's SDK still make each request, up to the model's first reply, so its settings
are those of any other arm. The vendor's code tool and the later turns are put in on the wire.
"""

from codemode_harness.models.hosted.programmatic.translation import CodeRequest, Programmatic

__all__ = ["CodeRequest", "Programmatic"]
