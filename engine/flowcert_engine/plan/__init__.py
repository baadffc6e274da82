"""Back-substitution as data: each neuron's lines, and the sub-problems that they bound."""
