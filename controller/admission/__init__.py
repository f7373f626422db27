"""Starts workflows. The `intake` modules decide whether an event starts one, and the others build it."""
