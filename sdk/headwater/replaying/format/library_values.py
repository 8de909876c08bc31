"""Values of well-known libraries whose state is not in plain fields: pydantic, httpx, numpy and pandas."""

import sys
from typing import Any

from headwater.replaying.format.classes import is_mere_data

_HTTP_LIBRARIES = ("httpx", "httpx2")


def take_apart(value: Any) -> tuple[str, Any] | None:
    """A tag and the value's content, or None for any other value."""
    kind = type(value)
    library, name = kind.__module__.partition(".")[0], kind.__name__
    if hasattr(kind, "__pydantic_fields_set__"):
        fields = {key: item for key, item in vars(value).items() if key in kind.model_fields}
        extra, private = value.__pydantic_extra__, value.__pydantic_private__
        return "pydantic", {"fields": fields, "set": sorted(value.model_fields_set), "extra": extra, "private": private}
    if name in ("SecretStr", "SecretBytes") and library == "pydantic":
        return "secret", {"secret": value.get_secret_value()}
    if library in _HTTP_LIBRARIES and name == "Request":  # Its headers hold credentials.
        return "http_request", {"method": value.method, "url": str(value.url)}
    if library in _HTTP_LIBRARIES and name == "Response":
        headers = {key: item for key, item in value.headers.items() if key != "content-encoding"}
        content, request = getattr(value, "_content", b""), value._request
        return "http_response", {"status": value.status_code, "headers": headers, "body": content, "request": request}
    if library == "numpy" and hasattr(value, "tolist"):
        return "numpy", {"dtype": str(value.dtype), "items": value.tolist()}
    if library == "pandas" and name in ("DataFrame", "Series", "Timestamp"):
        return "pandas", _pandas_content(value, name)
    return None


def _pandas_content(value: Any, name: str) -> Any:
    if name == "Timestamp":
        return value.isoformat()
    if name == "Series":
        return {"data": value.tolist(), "index": value.index.tolist(), "name": value.name, "dtype": str(value.dtype)}
    return {"table": value.to_dict("tight"), "dtypes": [str(dtype) for dtype in value.dtypes]}


def put_together(tag: str, kind: Any, content: Any) -> Any:
    """Raises TypeError unless the class is the one that the tag stands for."""
    library, name = kind.__module__.partition(".")[0], kind.__name__
    if tag == "pydantic" and hasattr(kind, "__pydantic_fields_set__") and is_mere_data(kind):
        model = object.__new__(kind)
        vars(model).update(content["fields"])
        state = {"fields_set": set(content["set"]), "extra": content["extra"], "private": content["private"]}
        for key, item in state.items():
            object.__setattr__(model, f"__pydantic_{key}__", item)
        return model
    if tag == "secret" and library == "pydantic" and name in ("SecretStr", "SecretBytes"):
        return kind(content["secret"])
    if tag == "http_request" and library in _HTTP_LIBRARIES and name == "Request":
        return kind(content["method"], content["url"])
    if tag == "http_response" and library in _HTTP_LIBRARIES and name == "Response":
        return kind(content["status"], headers=content["headers"], content=content["body"], request=content["request"])
    if tag == "numpy" and library == "numpy":
        array = sys.modules["numpy"].array(content["items"], content["dtype"])
        return array if name == "ndarray" else array[()]
    if tag == "pandas" and library == "pandas" and name == "DataFrame":
        table = kind.from_dict(content["table"], "tight")
        return table.astype(dict(zip(table.columns, content["dtypes"], strict=True)))
    if tag == "pandas" and library == "pandas" and name in ("Series", "Timestamp"):
        return kind(**content) if name == "Series" else kind(content)
    raise TypeError(f"{name} is no {tag}")
