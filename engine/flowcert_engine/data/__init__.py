"""Users' tables, and the regions and questions that are stated in their terms."""
