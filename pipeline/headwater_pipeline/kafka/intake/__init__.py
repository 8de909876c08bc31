"""From the topics that producers write to those of the stages."""
