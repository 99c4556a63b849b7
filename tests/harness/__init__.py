"""What the tests, the chaos run, the benchmark and the demo all use to run nginx."""
