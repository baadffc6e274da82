"""Matrices of coefficients, each kept in the layout that makes its products cheap."""
