"""Live behaviour of token streams: stalls, spikes, thrash and health."""
