"""The public functions that write, create, segment, correct, verify and pack."""
