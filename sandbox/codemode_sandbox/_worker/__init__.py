"""Code that runs inside a sandbox. The host imports none of it and trusts none of it."""
