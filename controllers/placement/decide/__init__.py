"""The pure part. `candidates_of` finds clusters, `schedule` selects some, and `lay_out` puts them into decisions.

Times are Unix seconds here, because `tolerationSeconds` can overflow a datetime.
"""

from __future__ import annotations

import math
from datetime import UTC, datetime

from api import Timestamp, format_time

NEVER = math.inf


def timestamp_of(seconds: float) -> Timestamp:
    return format_time(datetime.fromtimestamp(seconds, UTC))
