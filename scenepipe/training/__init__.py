"""The trainer, and the stages that run it."""
