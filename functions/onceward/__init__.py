"""Background jobs on AWS Lambda that take effect once."""
