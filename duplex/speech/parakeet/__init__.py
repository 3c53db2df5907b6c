"""NVIDIA's Parakeet TDT in this process, on ONNX Runtime with 8-bit weights."""

from duplex.speech.parakeet.recognizer import ParakeetRecognizer

__all__ = ["ParakeetRecognizer"]
