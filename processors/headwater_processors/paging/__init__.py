"""From findings to pages: one for each cause, however many findings it has."""

from headwater_processors.paging.book import PageBook
from headwater_processors.paging.page import Page

__all__ = ["Page", "PageBook"]
