"""The compiled event loop: links, servers, telemetry and outcomes."""
