"""The once-only mechanism. It knows no particular job; start reading at `protocol`."""
