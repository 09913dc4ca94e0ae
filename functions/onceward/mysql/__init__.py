"""Access to the application's MySQL database, for the jobs that need it."""
