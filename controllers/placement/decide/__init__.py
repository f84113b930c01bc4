"""The pure part. `candidates_of` finds clusters, `schedule` selects some, and `lay_out` puts them into decisions.

Times are Unix seconds here, because `tolerationSeconds` can overflow a datetime.
"""

from __future__ import annotations

import math
from datetime import UTC, datetime

from api import Timestamp, format_time, parse_time

NEVER = math.inf


def seconds_of(timestamp: Timestamp | None, *, default: float) -> float:
    """Returns `default` for a time that is missing, or that only the API server accepts, such as the year 0."""
    try:
        return parse_time(timestamp).timestamp() if timestamp else default
    except ValueError:
        return default


def timestamp_of(seconds: float) -> Timestamp:
    return format_time(datetime.fromtimestamp(seconds, UTC))
