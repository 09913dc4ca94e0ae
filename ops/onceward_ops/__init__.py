"""What people run: the CLI, the console and the local stack."""
