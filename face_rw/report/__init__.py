"""Turns the tables of ``face-rw run`` and landmark files into summaries, a comparison of groups and an HTML page."""
