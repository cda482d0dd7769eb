"""The typed settings, and the bundled recipes and studies."""
