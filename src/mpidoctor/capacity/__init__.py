"""What a job's connections will take, by transport: arithmetic, with no measuring."""
