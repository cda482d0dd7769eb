"""Terminal tables, charts and pages. Draws what it is given."""
