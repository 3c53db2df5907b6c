"""OpenAI's Live protocol, in which sound and words flow both ways, with no turns."""
