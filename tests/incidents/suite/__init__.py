"""Incidents planted in real servers, and healthy runs, to score `tailfin explain`."""
