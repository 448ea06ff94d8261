"""The two ways in for another program: MCP for the tools, and Chat Completions for the model."""
