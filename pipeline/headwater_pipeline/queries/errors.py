"""What a query raises for a request that it cannot answer. The message is for the person who asked."""


class NotFound(LookupError):
    pass


class BadQuery(ValueError):
    pass
