"""The browser page. The server reads it from static/."""
