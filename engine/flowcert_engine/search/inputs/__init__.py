"""The search over boxes: the certifier runs on each, and those that stay open are halved."""
