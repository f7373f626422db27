"""The parts of the egress proxy. `sandbox.egress` puts them together."""
