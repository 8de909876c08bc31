"""What the notifier is given to send."""

from headwater_processors.paging.book import PageBook
from headwater_processors.paging.page import Announcement, Page

__all__ = ["Announcement", "Page", "PageBook"]
