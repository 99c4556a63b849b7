"""One module for each table. Each has run(effort), which yields its tables."""
