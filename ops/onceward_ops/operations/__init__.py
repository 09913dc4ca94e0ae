"""What the person on call can see and do. The CLI and the console are both built on it."""
