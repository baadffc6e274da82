"""Results in words: one model of a report, what each job puts in it, and its renderers."""
