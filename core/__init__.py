"""Histograms, windows, metrics and calibration. Arrays and time come in as arguments; results go out."""
