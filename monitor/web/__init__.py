"""What the running monitor answers over HTTP. `monitor.web.server` listens; docs/page.md lists the paths."""
