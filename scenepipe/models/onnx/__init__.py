"""Tracing, assembling and quantising ONNX graphs."""
