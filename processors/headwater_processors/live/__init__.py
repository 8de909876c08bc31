"""Live behaviour of token streams: stalls, spikes, thrash and health."""

from headwater_processors.live.processor import LiveProcessor
from headwater_processors.live.stalls import StallProcessor

__all__ = ["LiveProcessor", "StallProcessor"]
