"""Who speaks when. Start with floor.py."""
