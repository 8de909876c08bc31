"""The pipeline on Kafka: intake, the Faust stages and the sink."""
