"""Evidence packed for someone else: redacted, as a page, as a mail."""
