"""The CDK app, and the construct that deploys any job."""
