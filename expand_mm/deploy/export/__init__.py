"""ONNX models: the graph, its checks, INT8, and running it. They need the `export` extra."""
