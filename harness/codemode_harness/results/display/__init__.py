"""How arms are named and figures are rounded. A sentence and a table agree because both use these."""
