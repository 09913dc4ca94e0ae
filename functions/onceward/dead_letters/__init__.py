"""What happens to the messages that SQS gave up on."""
