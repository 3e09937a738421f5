"""Messages to records, in layers: payload, field paths, filters, rows. `presets.toml` is data over them."""
