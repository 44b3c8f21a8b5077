"""What we know about failures: TOML data, its schema and its loader."""
