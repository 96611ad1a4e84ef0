"""The discrete-event simulator: a compiled loop that runs plans over a table of resources."""
