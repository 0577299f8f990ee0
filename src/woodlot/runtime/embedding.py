"""Pretrained sentence models, which a model file names but does not hold."""

import hashlib
import json
import os
import re
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.errors import WoodlotError
from woodlot.parallel import map_threads
from woodlot.runtime.operations import Operation
from woodlot.runtime.slots import Columns, Row, Slot
from woodlot.tables.numbering import number_rows

FOLDER_VARIABLE = "WOODLOT_TEXT_MODEL"
MAX_TOKENS = 256
MAX_CACHED_TEXTS = 250_000
_TOKENIZER = "tokenizer.json"
# In order of preference. Eight-bit weights are a quarter of the download, and faster.
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_LOADING = threading.Lock()

Vectors = NDArray[np.float16]


@dataclass(frozen=True)
class TextModel:
    """A sentence model's hub name and revision, or its folder, and the digest of its files."""

    name: str
    revision: str | None
    network: str
    digest: str

    @classmethod
    def find(cls, name: str | os.PathLike[str], download: bool = False) -> Self:
        """Find a folder, or a hub's model in the local cache; else fetch it, if `download`."""
        name, folder = os.fspath(name), Path(name).expanduser()
        for module in ("onnxruntime", "tokenizers"):
            _imported(module)
        if name and folder.is_dir():
            networks = [one for one in _NETWORKS if (folder / one).is_file()]
            if not (networks and (folder / _TOKENIZER).is_file()):
                raise WoodlotError(
                    f"The folder {name} is no text model. It needs {_TOKENIZER} and {_NETWORKS[2]}."
                )
            name, revision, network = str(folder.resolve()), None, networks[0]
        elif _HUB_NAME.fullmatch(name):
            folder, network = _from_hub(name, download)
            revision = folder.name
        else:
            raise WoodlotError(f"The text model {name!r} is neither a folder nor a name on a hub.")
        encoder = _encoder(folder, network)
        encoder.embed([""], 1)  # A model that cannot run is refused before any work.
        return cls(name, revision, network, encoder.digest)

    def embed(self, texts: list[str | None], n_jobs: int | None = None) -> Vectors:
        """Return a vector of length 1 for each text. A missing text is an empty one."""
        return self._encoder.embed([text or "" for text in texts], n_jobs)

    def check_loaded(self) -> None:
        """Refuse a name that is no model's. Nothing is opened until a text is embedded."""
        is_named = self.revision is None or (
            _HUB_NAME.fullmatch(self.name) and re.fullmatch("[0-9a-f]{40}", self.revision)
        )
        if not (is_named and self.network in _NETWORKS):
            raise ValueError("its text model has no usable name")

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return TextModel, (self.name, self.revision, self.network, self.digest)

    @cached_property
    def _encoder(self) -> "_Encoder":
        folders = [Path(given).expanduser()] if (given := os.environ.get(FOLDER_VARIABLE)) else []
        if self.revision is None:
            folders.append(Path(self.name))
        elif cached := _cached_folder(self.name, self.network, self.revision):
            folders.append(cached)
        files = (_TOKENIZER, self.network)
        folders = [one for one in folders if all((one / file).is_file() for file in files)]
        for folder in folders:
            if (encoder := _encoder(folder, self.network)).digest == self.digest:
                return encoder
        problem = f"The copy in {folders[0]} has other contents" if folders else "It is not here"
        advice = f"Set {FOLDER_VARIABLE} to a folder with its {' and '.join(files)}"
        if self.revision is not None:
            advice += (
                f", or run: hf download {self.name} {' '.join(files)} --revision {self.revision}"
            )
        raise WoodlotError(
            f"This model needs the text model {self.name!r}, with the digest {self.digest[:12]}. "
            f"{problem}, and predicting downloads nothing. {advice}"
        )


@dataclass(frozen=True, eq=False)
class EmbeddingScore(Operation):
    """`bias` plus a text's embedding times `weights`, which are (dimensions, outputs)."""

    outputs: tuple[str, ...]
    text: Slot
    model: TextModel
    weights: Floats
    bias: Floats

    def sources(self) -> dict[str, list[str]]:
        return {name: [self.text.name] for name in self.outputs}

    def on_columns(self, columns: Columns) -> Columns:
        distinct, codes = number_rows(self.text.column(columns))
        scores = self._scores(distinct.to_list())[codes]
        return {name: pl.Series(own) for name, own in zip(self.outputs, scores.T, strict=True)}

    def on_row(self, row: Row) -> Row:
        return dict(zip(self.outputs, self._scores([self.text.cell(row)])[0].tolist(), strict=True))

    def table(self) -> pl.DataFrame:
        weights = dict(zip(self.outputs, self.weights.T, strict=True))
        return pl.DataFrame(weights).with_row_index("dimension")

    def check_loaded(self) -> None:
        """Refuse arrays that do not belong together."""
        width = len(self.outputs)
        require_shapes(
            weights=(self.weights, (len(self.weights), width)), bias=(self.bias, (width,))
        )

    def _scores(self, texts: list[str | None]) -> Floats:
        # Row by row, as a matrix product would round by the size of the batch.
        products = [vector @ self.weights for vector in self.model.embed(texts)]
        return np.reshape(products, (len(texts), len(self.bias))) + self.bias


class _Encoder:
    """A model's files, and the vectors of the texts that it has met lately."""

    def __init__(self, folder: Path, network: str) -> None:
        self._files = folder / _TOKENIZER, folder / network
        digest = hashlib.sha256()
        for file in self._files:
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
        self.digest = digest.hexdigest()
        self._vectors: OrderedDict[bytes, Vectors] = OrderedDict()
        self._lock = threading.Lock()

    def embed(self, texts: list[str], n_jobs: int | None) -> Vectors:
        keys = [
            hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
            for text in texts
        ]
        # Folds that run side by side wait here, and then find their texts embedded.
        with self._lock:
            known, pairs = self._vectors, zip(keys, texts, strict=True)
            new = {key: text for key, text in pairs if key not in known}
            self._parts  # noqa: B018 (loads the model before the threads start)
            known.update(zip(new, map_threads(self._run, new.values(), n_jobs), strict=True))
            vectors = np.array([known[key] for key in keys])
            while len(known) > MAX_CACHED_TEXTS:
                known.popitem(last=False)
        return vectors

    def _run(self, text: str) -> Vectors:
        """One text at a time: a quantized model scales its numbers by all that are in a batch."""
        tokenizer, session = self._parts
        ids = np.array([tokenizer.encode(text[: 20 * MAX_TOKENS]).ids or [0]], np.int64)
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        try:
            outputs = session.run(None, {one.name: given[one.name] for one in session.get_inputs()})
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise WoodlotError(f"{self._files[1]} cannot embed a text: {error}") from None
        vector = outputs[0].reshape(-1, outputs[0].shape[-1]).mean(axis=0)
        return (vector / (np.linalg.norm(vector) or 1.0)).astype(np.float16)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        onnxruntime, tokenizers = _imported("onnxruntime"), _imported("tokenizers")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            settings = json.loads(self._files[0].read_bytes())
            length = min(
                (settings.get("truncation") or {}).get("max_length", MAX_TOKENS), MAX_TOKENS
            )
            cut = {
                "max_length": length,
                "strategy": "LongestFirst",
                "direction": "Right",
                "stride": 0,
            }
            settings |= {"padding": None, "truncation": cut}
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings)).compile()
            # Given as bytes, a network cannot read weights from files that the digest leaves out.
            network = self._files[1].read_bytes()
            return tokenizer, onnxruntime.InferenceSession(
                network, options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            raise WoodlotError(
                f"Cannot load the text model in {self._files[0].parent}: {error}"
            ) from None


def _encoder(folder: Path, network: str) -> _Encoder:
    """Return the process's one encoder of these files, as they are now."""
    stats = ((folder / file).stat() for file in (_TOKENIZER, network))
    with _LOADING:
        return _encoder_of(folder, network, *((one.st_size, one.st_mtime_ns) for one in stats))


@lru_cache(maxsize=2)
def _encoder_of(folder: Path, network: str, *stamps: tuple[int, int]) -> _Encoder:
    return _Encoder(folder, network)


def _cached_folder(name: str, network: str, revision: str | None = None) -> Path | None:
    look_up = _imported("huggingface_hub").try_to_load_from_cache
    paths = [look_up(name, file, revision=revision) for file in (_TOKENIZER, network)]
    return Path(paths[0]).parent if all(isinstance(path, str) for path in paths) else None


def _from_hub(name: str, download: bool) -> tuple[Path, str]:
    for network in _NETWORKS:
        if folder := _cached_folder(name, network):
            return folder, network
    if not download:
        raise WoodlotError(
            f"The text model {name!r} is not on this machine. To download it, name it in "
            "text_model (--text-model)."
        )
    hub = _imported("huggingface_hub")
    try:
        folder = Path(hub.hf_hub_download(name, _TOKENIZER)).parent
        for network in _NETWORKS:
            with suppress(hub.errors.EntryNotFoundError):
                hub.hf_hub_download(name, network, revision=folder.name)
                return folder, network
    except Exception as error:  # Those of the hub, of its HTTP client and of the disk.
        reason = str(error).strip().partition("\n")[0]
        raise WoodlotError(f"Cannot download the text model {name!r}: {reason}") from None
    raise WoodlotError(f"Cannot download {_NETWORKS[2]} of {name!r}. Is it a model in ONNX format?")


def _imported(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise WoodlotError('A text model needs an extra: pip install "woodlot[text]"') from None
