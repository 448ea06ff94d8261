"""`harness review`: a person judges, blind, the answers that have no key or that the scorer left open."""
