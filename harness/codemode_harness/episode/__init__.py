"""One task in one arm: metered, gated and judged alike in every mode."""
