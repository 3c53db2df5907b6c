"""Standing instructions and questions about the past, on public footage."""
