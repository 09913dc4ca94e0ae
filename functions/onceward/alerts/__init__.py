"""Telling a person: notices of dead and unknown jobs, and the way from SNS to Slack."""
