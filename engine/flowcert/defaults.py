"""What a job takes unless it is told otherwise. Importing this loads nothing."""

SEARCH_SECONDS = 300.0
SAMPLE_SECONDS = 10.0
PRECONDITION_SECONDS = 60.0
REPAIR_SECONDS = 300.0
MARGIN = 1e-6

# The keywords that name a file to write.
OUTPUTS = ("output", "export", "plot", "result", "results", "dump", "csv", "save_property")
