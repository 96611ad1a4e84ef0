"""What the user describes: the validated schema, TOML in and out, presets."""
