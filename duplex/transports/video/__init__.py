"""Video from a file, a stream or a camera, through PyAV."""
