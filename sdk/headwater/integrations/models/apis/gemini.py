"""Google's `generateContent`, on the Gemini API and on Vertex AI."""

from headwater.integrations.models.apis.messages import Json, at, items
from headwater.integrations.models.apis.reader import THINKING, Counts, Reader, count, total


class GeminiReader(Reader):
    def read_event(self, event: Json) -> str:
        self.model = event.get("modelVersion") or self.model
        self.response_id = event.get("responseId") or self.response_id
        self.error = event.get("error") or self.error
        self._read_usage(event.get("usageMetadata"))
        self._tier = self.usage.get("serviceTier") or self.usage.get("trafficType")
        candidate = next((each for each in items(event.get("candidates")) if not each.get("index")), {})
        reason = candidate.get("finishReason") or at(event, "promptFeedback", "blockReason")
        self.finish_reason = reason or self.finish_reason
        parts = items(at(candidate, "content", "parts"))
        for part in parts[-1:]:
            if "executableCode" in part or "toolCall" in part:
                self.hidden_work = str(at(part, "toolCall", "toolType") or "code_execution").lower()
            elif part.get("thought") or part.keys() - {"text"}:
                self.hidden_work = THINKING
        return self.answer.add(parts)

    def tokens(self) -> Counts:
        usage = self.usage
        given = total(count(usage, "promptTokenCount"), count(usage, "toolUsePromptTokenCount"))
        thoughts, whole = count(usage, "thoughtsTokenCount"), count(usage, "totalTokenCount")
        said = count(usage, "candidatesTokenCount")
        made = total(said, thoughts)
        if whole is not None and given is not None and whole >= given:  # A count of zero is left out.
            made = whole - given
            thoughts = thoughts or (said is not None and max(0, made - said)) or None
        return {
            "input_tokens": given,
            "output_tokens": made,
            "cached_tokens": count(usage, "cachedContentTokenCount"),
            "reasoning_tokens": thoughts,
        }
