"""How `duplex quantize` calibrates each family of models."""
