from muxcore.system.deadline import Clock


class StoppedClock(Clock):
    """Time passes only when something sleeps, and then at once."""

    def __init__(self):
        self.time = 0.0

    def now(self):
        return self.time

    def sleep(self, seconds, descriptors=()):
        self.time += seconds
        return False
