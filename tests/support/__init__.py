"""Code that the pytest suites share."""
