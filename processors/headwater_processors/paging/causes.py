"""The pages that Alertmanager knows as a cause, by the label `role`."""

from headwater_processors.paging.page import Page, data_text


def is_cause(page: Page) -> bool:
    return page.severity == "alert" and data_text(page.finding, "root") is not None
