"""Networks, their weights and their ONNX graphs."""
