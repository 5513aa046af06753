"""Estimating from a log what a policy is worth, and how far that estimate can be trusted."""
