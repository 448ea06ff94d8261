"""The commands beyond a comparison, each with its own report. No feature imports another."""
