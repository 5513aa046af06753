"""Running agents in environments: to learn, to score them and to collect data."""
