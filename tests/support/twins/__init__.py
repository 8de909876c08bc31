"""The C code's twins in Python, which the tests hold it to, byte for byte."""
