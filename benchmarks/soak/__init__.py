"""Many calls for a long time, while things go wrong."""
