"""Cloudflare's Code Mode: their package, on their runtime, under our limits."""
