"""Send events to Headwater from inside an agent."""
