"""The stages' partitions on Kafka, and their checkpoints."""
