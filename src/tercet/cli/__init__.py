"""The command line. Commands only parse, call and print, and import what they call when they run."""
