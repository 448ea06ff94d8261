"""`harness review`: a person judges, blind, the answers that have no key."""
