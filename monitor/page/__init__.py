"""The status page: what it is told, live or in a report, and the files that draw it. See docs/page.md."""
