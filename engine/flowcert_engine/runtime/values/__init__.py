"""What a rule computes with: numbers, forms and constraints, each with a bound on its error."""
