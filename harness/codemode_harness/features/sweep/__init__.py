"""`harness sweep`: one comparison at each of several sizes, and where their costs cross."""
