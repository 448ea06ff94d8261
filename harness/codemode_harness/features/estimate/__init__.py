"""`harness estimate`: what production traces say about whether a comparison is worth running."""
