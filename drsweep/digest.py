"""The names under which hubs, runs and revisions are stored."""

import hashlib
import json


def digest(identity: object) -> str:
    """A short, stable name for a JSON value. The order of a mapping's keys does not count."""
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]
