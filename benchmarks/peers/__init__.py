"""What the monitor is measured beside. Each module runs in a process of its own and prints one line of JSON."""
