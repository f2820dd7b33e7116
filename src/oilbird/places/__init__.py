"""Place recognition: descriptors and their index."""
