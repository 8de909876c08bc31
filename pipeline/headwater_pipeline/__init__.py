"""Everything with I/O: Kafka, the store, paging, the server and the commands."""
