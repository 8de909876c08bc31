"""The stages and their wiring, with no I/O. Kafka, the embedded runtime and `analyze` are built from these."""
