"""The agent that runs on every node, and reboots it when it must."""
