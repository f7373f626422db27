"""The errors by which a person's request is refused. Their messages are shown to that person."""


class Refused(Exception):
    """The state of a workflow, or of the store, does not allow what a person asked for."""


class BadArgument(Refused):
    """A control or a request has an argument that is not valid."""
