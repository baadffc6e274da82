"""Sets of inputs, and their geometry: polytopes, and regions given by the signs of neurons."""
