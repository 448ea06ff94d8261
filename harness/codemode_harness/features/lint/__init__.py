"""`harness lint`: the faults that can be read from tools' definitions, and what each definition costs."""
