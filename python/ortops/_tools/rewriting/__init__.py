"""Finds patterns in a model's graphs, and replaces them with our nodes."""
