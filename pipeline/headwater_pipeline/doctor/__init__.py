"""`headwater doctor`: checks on a deployment, each with what to mend."""
