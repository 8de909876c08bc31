"""How close a step is to its run's goal, from their texts, by a small embedding model (the `alignment` extra)."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash

from headwater_schemas.event import Event
from headwater_schemas.record import AlignmentRequest

UNAVAILABLE = (
    "Goal alignment is not computed from step summaries, as its model is not installed: "
    "run `pip install '.[alignment]'` in Headwater's clone, or send `alignment` with each step."
)
MODEL_VARIABLE = "HEADWATER_ALIGNMENT_MODEL"
HUB_MODEL = "Xenova/all-MiniLM-L6-v2"
# A step on the way to a goal seldom restates it, so raw cosines are low. This one is mapped to 0.3, the default
# threshold. benchmarks/alignment.py fits it.
BOUNDARY_COSINE = 0.09
_STEEPNESS = 15.0
_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub", "numpy")
_MAX_TOKENS = 128
_BATCH = 16


class AlignmentError(RuntimeError):
    """The model could not be loaded."""


def calibrate(cosine: float) -> float:
    """A cosine as an alignment from 0 to 1."""
    return 1 / (1 + 0.7 / 0.3 * math.exp(-_STEEPNESS * (cosine - BOUNDARY_COSINE)))


class Scorer:
    """Every method blocks. The first loads the model, which may download 90 MB, and raises AlignmentError."""

    def __init__(self) -> None:
        self._model: tuple[Any, Any] | None = None

    def score(self, requests: Sequence[AlignmentRequest]) -> list[Event]:
        """One `alignment` event for each request. The same request always gets the same `event_id`."""
        cosines = self.cosines([(request.goal, request.summary) for request in requests])
        return [
            Event(
                ts=request.ts,
                agent=request.agent,
                type="alignment",
                project=request.project,
                run_id=request.run_id,
                event_id=xxhash.xxh3_128_hexdigest(f"alignment\0{request.run_id}\0{request.id}\0{request.ts}".encode()),
                id=request.id,
                alignment=round(calibrate(cosine), 3),
            )
            for request, cosine in zip(requests, cosines, strict=True)
        ]

    def cosines(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        # Texts of like length share a batch, which saves padding.
        texts = sorted({text for pair in pairs for text in pair}, key=lambda text: (len(text), text))
        vectors: dict[str, Any] = {}
        for start in range(0, len(texts), _BATCH):
            batch = texts[start : start + _BATCH]
            vectors.update(zip(batch, self._embed(batch), strict=True))
        return [float(vectors[goal] @ vectors[summary]) for goal, summary in pairs]

    def _embed(self, texts: list[str]) -> Any:
        """Unit vectors: the mean over each text's tokens."""
        import numpy

        tokenizer, session = self._model = self._model or _load_model()
        encoded = tokenizer.encode_batch(texts)
        ids = numpy.array([each.ids for each in encoded], dtype=numpy.int64)
        mask = numpy.array([each.attention_mask for each in encoded], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
        sums = (states * mask[:, :, None]).sum(axis=1)
        return sums / numpy.linalg.norm(sums, axis=1, keepdims=True)


def load_scorer() -> Scorer | None:
    """None when the extra is not installed. The model itself is loaded on first use."""
    return Scorer() if all(find_spec(library) for library in _LIBRARIES) else None


def _load_model() -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Padding, Tokenizer, Truncation

    folder = os.environ.get(MODEL_VARIABLE)
    try:
        tokenizer_path, model_path = _in_folder(Path(folder).expanduser()) if folder else _from_hub()
        tokenizer = Tokenizer.from_file(tokenizer_path)
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MAX_TOKENS), Padding()
        encoder = tokenizer.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # The detectors need the other cores.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
    # The three libraries share no base class narrower than this.
    except Exception as error:
        raise AlignmentError(
            f"cannot load the alignment model from {folder or HUB_MODEL}: {str(error).strip().partition(chr(10))[0]}. "
            f"Set {MODEL_VARIABLE} to a folder with its tokenizer.json and model.onnx."
        ) from error
    return encoder, session


def _in_folder(folder: Path) -> tuple[str, str]:
    nested = folder / "onnx" / "model.onnx"
    paths = folder / "tokenizer.json", nested if nested.is_file() else folder / "model.onnx"
    for path in paths:
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path.name}")
    return str(paths[0]), str(paths[1])


def _from_hub() -> tuple[str, str]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetch(name: str) -> str:
        cached = try_to_load_from_cache(HUB_MODEL, name)
        return cached if isinstance(cached, str) else hf_hub_download(HUB_MODEL, name)

    return fetch("tokenizer.json"), fetch("onnx/model.onnx")
