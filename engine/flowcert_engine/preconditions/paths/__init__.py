"""DeepTBFV on one activation path: its conditions, its precondition and its verification."""
