from tests.support.sandboxes import sandbox

__all__ = ["sandbox"]
