"""Deciding a leaf with no neuron left to split, along its activation path."""
