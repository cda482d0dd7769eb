"""The predictor and its backends."""
