"""The types that Headwater reads, passes between stages and stores."""
