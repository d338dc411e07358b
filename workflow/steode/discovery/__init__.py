"""Find the scans and labels of a run, and check them before any job starts."""
