"""Other programs' files, read into our types."""
