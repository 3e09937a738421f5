"""References, the calibrator store, and which calibrator serves which model version."""
