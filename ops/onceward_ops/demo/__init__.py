"""The three incidents, replayed through a deployed local stack and judged at the receivers."""
