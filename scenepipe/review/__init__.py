"""The review page: check labels by looking, and label images with a model's help."""
