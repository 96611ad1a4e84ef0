"""A user's file as a stream of bytes, of text or of XML elements."""
