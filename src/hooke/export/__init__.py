"""A fitted model as an ONNX graph, which runs without Python."""
