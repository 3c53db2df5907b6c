"""What the bridges that call a server have in common."""

FRAME_PIXELS = 1024 * 768
START_TIMEOUT_S = 60.0
NO_TIMEOUT_S = 86_400.0  # the session sets each task's time limit
