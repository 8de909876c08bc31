"""Rows as blocks in ClickHouse's Native format, which it stores without parsing and a stage reads without JSON."""
