"""Measures hearing on recordings of real people. None is kept here: point it at your own."""
