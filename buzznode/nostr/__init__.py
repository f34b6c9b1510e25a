"""Events, filters, keys and the NIPs. No I/O."""
