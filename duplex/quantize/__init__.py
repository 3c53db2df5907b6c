"""One-shot quantization, calibrated on recordings. `compress` and `gptq` import the model runtimes."""
