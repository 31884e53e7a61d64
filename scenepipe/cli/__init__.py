"""The `scenepipe` command."""
