"""Memory that keeps growing, and the call site that holds it."""
