"""The local stack: real MySQL and an AWS emulator, on loopback."""
