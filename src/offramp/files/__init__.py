"""Users' files: noticing which are read, and writing results without losing any."""
