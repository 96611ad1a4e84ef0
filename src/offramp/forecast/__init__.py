"""Where everyone will be: crowd flow, car following, baselines, and their calibration."""
