"""From bounds to verdicts: the attack, and branch and bound on inputs or on neurons."""
