"""Writes models as ONNX. Its modules need the `onnx` extra."""
