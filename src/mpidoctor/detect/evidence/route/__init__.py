"""The component, provider and ports that a job takes, chosen as its libraries choose them."""
