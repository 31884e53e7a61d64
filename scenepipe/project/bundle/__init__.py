"""The small install: a model with only the code and the libraries that run it."""
