"""The broker itself: its address, topics and offsets, and the clients that talk to it."""
