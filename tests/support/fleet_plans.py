"""Steps that note which host of a fleet they run on."""

from support.plans import job, step


def noting(name, **keys):
    return step(name, ["note", name], **keys)


def pausing(name, **keys):
    """It runs until it is released."""
    return step(name, ["pause", name], **keys)


def simple(name, **keys):
    return job(name, noting(name), **keys)
