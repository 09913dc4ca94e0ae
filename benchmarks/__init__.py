"""Each path beside its peers, as a ratio within one run. `make bench` runs them all."""
