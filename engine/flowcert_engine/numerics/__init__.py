"""Rounding, exact fractions and linear programs: arithmetic that may decide."""
