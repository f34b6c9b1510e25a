"""History that travels as files: exports, the exchange stick, backups and device links."""
