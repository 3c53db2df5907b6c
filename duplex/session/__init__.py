"""One call: the public session, the driver that owns its state, and the workers around it."""
