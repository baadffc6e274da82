"""Evaluating the compiled rules of a certifier, on many neurons at once."""
