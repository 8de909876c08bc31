"""Capture of model calls at the HTTP transport, which every version of every supported client goes through."""
