"""The binary formats, written and read in C. Only a process that `is_compiled` can use them."""
