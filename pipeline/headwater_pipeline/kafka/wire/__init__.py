"""The records between stages. Only this folder chooses their format."""
