"""Stand-ins for the provider, Salesforce and Slack: they record, and fail when told to."""
