"""Running an exported model. Nothing here imports torch, DVC or pandas."""
