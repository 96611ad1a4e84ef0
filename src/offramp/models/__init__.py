"""Features, model files, and inference from their arrays, with NumPy alone."""
