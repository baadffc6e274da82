"""Where a certifier loses precision on a problem. All of it explains, and none of it proves."""
