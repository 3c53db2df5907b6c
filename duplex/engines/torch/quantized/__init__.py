"""A text model with 4-bit or 8-bit weights, on ONNX Runtime's CPU kernels."""
