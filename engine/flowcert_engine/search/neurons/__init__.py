"""The search over a plan: optimised parameters, neuron splits, and narrowed hidden neurons."""
