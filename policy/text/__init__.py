"""Text that others wrote: what may reach a prompt, and what may be posted."""
