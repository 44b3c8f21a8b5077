"""Look at why a job did not start. Nothing here runs the job's program."""
