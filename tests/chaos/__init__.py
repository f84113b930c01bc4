"""Two replicas under changing users and injected faults must end as they would have without the faults."""
