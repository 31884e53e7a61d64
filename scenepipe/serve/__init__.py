"""The HTTP server of `scenepipe serve`, and its pages."""
