"""The study file: its typed sections, and strict reading."""
