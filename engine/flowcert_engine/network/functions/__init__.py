"""Element-wise functions: one formula, from which every use of a function is derived."""
