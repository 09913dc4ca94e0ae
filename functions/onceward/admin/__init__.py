"""What the CLI and the console ask of a stage's functions. None of it runs an effect."""
