from tests.support.egress import looked_up
from tests.support.sandboxes import sandbox

__all__ = ["looked_up", "sandbox"]
