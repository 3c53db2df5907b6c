"""Wire protocols. Each is one class with no I/O, which the server chooses by route."""
