"""What a recording holds, and how it is written, found, read and compared."""
