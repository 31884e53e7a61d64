"""Making and upgrading projects, and bundling a model."""
