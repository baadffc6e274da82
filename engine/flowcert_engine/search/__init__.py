"""From bounds to verdicts: attacks, branch and bound, data sets and instance lists."""
