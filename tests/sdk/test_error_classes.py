import pytest

from headwater.error_classes import classify

GOOGLE = "You exceeded your current quota, please check your plan and billing details. See ai.google.dev/gemini-api"


@pytest.mark.parametrize(
    ("status", "text", "expected"),
    [
        (429, "", "rate_limit"),
        (None, "429", "rate_limit"),
        (None, "openai.RateLimitError", "rate_limit"),
        (None, "RateLimitError Error code: 429 - {'code': 'insufficient_quota'}", "quota"),
        (400, "invalid_request_error You have reached your specified API usage limits.", "quota"),
        (400, "invalid_request_error You have reached your specified workspace API usage limits.", "quota"),
        (429, "rate_limit_error This request would exceed your account's monthly spend limit.", "quota"),
        (400, "Your credit balance is too low", "quota"),
        (429, f"RESOURCE_EXHAUSTED {GOOGLE} GenerateRequestsPerMinutePerProjectPerModel", "rate_limit"),
        (429, f"RESOURCE_EXHAUSTED {GOOGLE} GenerateRequestsPerDayPerProjectPerModel", "quota"),
        (None, f"ResourceExhausted {GOOGLE}", "rate_limit"),
        (400, "INVALID_ARGUMENT API key not valid. Please pass a valid API key.", "auth"),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed", "context_length"),
        (400, "ValidationException Input is too long for requested model.", "context_length"),
        (200, "throttlingException Too many tokens, please wait", "rate_limit"),
        (200, "overloaded_error", "overloaded"),
        (None, "InternalServerError Error code: 529", "overloaded"),
        (None, "InternalServerError", "server_error"),
        (None, "APITimeoutError", "timeout"),
        (None, "APIConnectionError", "connection"),
        (None, "AccessDeniedException", "auth"),
        (400, "the timeout parameter is not found", "bad_request"),
        (None, "ValueError expected 500 items", None),
    ],
)
def test_a_failure_has_one_class_however_it_is_told(status, text, expected):
    assert classify(status, text) == expected
