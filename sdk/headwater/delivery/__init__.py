"""The way out of the process: encoding, the queue, and the transports."""
