"""Powertools handlers that import only what their work needs, to compare cold starts with."""
