"""What the probe writes and the host reads back."""
