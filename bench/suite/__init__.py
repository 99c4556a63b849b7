"""The benchmark: starts gateways, upstreams and drivers, and reports what it measured."""
