"""The way in: what both runtimes offer to a sender, and what is done to input before a stage sees it."""
