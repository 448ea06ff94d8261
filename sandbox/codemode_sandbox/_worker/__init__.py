"""Code that runs inside a sandbox. The host trusts none of it."""
