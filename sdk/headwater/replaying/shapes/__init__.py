"""Write an answer in each model API's own shape, whole or as a stream."""

from headwater.replaying.shapes.anthropic import AnthropicShape
from headwater.replaying.shapes.base import Shape
from headwater.replaying.shapes.chat import ChatShape
from headwater.replaying.shapes.responses import ResponsesShape

SHAPES: dict[str, Shape] = {"chat": ChatShape(), "responses": ResponsesShape(), "anthropic": AnthropicShape()}
