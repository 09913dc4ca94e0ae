"""The web console, served on loopback by `onceward console`."""
