"""The search behind `fix`: change one thing, run the job, and judge again."""
