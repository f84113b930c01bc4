"""The pure decision, from an `Observed` to the next `Step`. Start at `gates.next_step`."""
