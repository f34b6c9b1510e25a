"""Node to node: NIP-77 finds the difference, then events and files stream both ways on one socket."""
