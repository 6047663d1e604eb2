"""From users' files, the hub and the catalogue to fixed splits of problems."""
