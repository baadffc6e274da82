"""Preconditions from data: a few polytopes, fitted to admit the rows of a table."""
