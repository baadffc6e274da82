"""Two ways to run a plan: a fast one that proposes, and a rigorous one that proves."""
