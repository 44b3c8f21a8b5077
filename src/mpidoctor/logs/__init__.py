"""From bytes to signature hits and stated facts."""
