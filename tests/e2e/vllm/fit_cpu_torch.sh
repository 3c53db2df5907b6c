#!/usr/bin/env bash
# The published torchvision and torchaudio are linked to CUDA, and fail to import beside a CPU build of torch.
# vLLM uses only their Python parts, so this takes out what needs the rest. Neither step changes uv's cache.
set -euo pipefail
packages=$(echo "$1"/lib/python*/site-packages)

sed -i '/register_fake("torchvision::q\?nms")/d' "$packages/torchvision/_meta_registrations.py"
rm "$packages"/torchaudio/lib/*.so
