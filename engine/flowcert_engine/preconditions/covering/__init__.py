"""Preconditions larger than one path, proved by a certifier."""
