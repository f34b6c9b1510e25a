"""What a member does: send, reply, read a thread, resolve @names. The UI, CLI and tools all call it."""
