"""Learning a policy that departs from the logged practice only where the log shows a gain."""
