"""Exporting a model as one ONNX file, and converting it for other runtimes."""
