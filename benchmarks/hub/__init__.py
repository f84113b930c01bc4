"""A fleet's life on the hub, stage by stage, under Watchbill or under any other managers."""
