"""Measurements. Run each as `python -m benchmarks.NAME`, on a machine that is otherwise idle."""
