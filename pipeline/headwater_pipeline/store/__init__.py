"""ClickHouse: a server by URL, else chDB in this process."""

from headwater_pipeline.store.store import Store, StoreError

__all__ = ["Store", "StoreError"]
