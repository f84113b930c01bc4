"""Event loops for tests that speak gRPC."""

import uvloop


class IgnoresLateCallbacks:
    """gRPC has one completion queue for the process, and each test has a loop of its own.

    An operation that a test cancelled can complete during the next test. gRPC then calls the closed loop of the first,
    and the RuntimeError would fail the second.
    """

    def call_soon_threadsafe(self, *arguments, **options):
        return None if self.is_closed() else super().call_soon_threadsafe(*arguments, **options)


class GrpcLoop(IgnoresLateCallbacks, uvloop.Loop):
    pass
