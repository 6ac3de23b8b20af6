"""The runner of the differential suite. docs/differential.md describes it."""
