"""A simulated cohort on template anatomy, with a known truth."""
