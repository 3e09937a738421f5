"""Labels: joining them to predictions, deciding which can be trusted, and what they show. See docs/labels.md."""
