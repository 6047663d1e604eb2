"""One module a rule: each turns a job's settings and inputs into its store entry."""
