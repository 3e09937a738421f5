"""What the running monitor answers over HTTP. `monitor.server` listens; docs/page.md lists the paths."""
