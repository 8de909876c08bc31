"""Write an answer in each model API's own shape, whole or as a stream."""

from headwater.replaying.format.shapes.anthropic import AnthropicShape
from headwater.replaying.format.shapes.base import Shape
from headwater.replaying.format.shapes.chat import ChatShape
from headwater.replaying.format.shapes.responses import ResponsesShape

SHAPES: dict[str, Shape] = {"chat": ChatShape(), "responses": ResponsesShape(), "anthropic": AnthropicShape()}
