"""Predictors, which learn v(s), and agents, which learn q(s, a) and act on it."""
