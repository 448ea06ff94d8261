"""`harness serve`: a suite's tools as `run_python`, for any MCP client."""
