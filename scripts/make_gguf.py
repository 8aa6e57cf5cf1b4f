"""Converts a SmolLM2 model to GGUF files, where none can be downloaded or all must share one origin.

    python -m scripts.make_gguf HuggingFaceTB/SmolLM2-360M-Instruct models --quantize Q8_0 Q4_0

It knows only the Llama architecture with SmolLM's tokenizer. llama.cpp's own convert_hf_to_gguf.py does the rest.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
from safetensors import safe_open
from transformers import AutoConfig, AutoTokenizer

from console.engine.checkpoint import fetch
from console.errors import InputError, OperatorError

UNQUANTIZED = "F16"


def make_gguf(model: str, folder: Path, quantizations: Iterable[str] = ()) -> dict[str, Path]:
    """Writes FOLDER/NAME-F16.gguf and one file for each quantization, and returns them by that name.

    `model` is a hub name or a folder. Files that are there already are kept.
    """
    source = fetch(str(Path(model).resolve()) if Path(model).is_dir() else model)
    names = (UNQUANTIZED, *(name.upper() for name in quantizations))
    files = {name: folder / f"{Path(source.name).name}-{name}.gguf" for name in names}
    folder.mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        if file.exists():
            continue
        if name == UNQUANTIZED:
            convert(source.folder, file)
        else:
            quantize(files[UNQUANTIZED], file, name)
    return files


def convert(folder: Path, file: Path) -> None:
    """Writes the model in `folder` with 16-bit matrices."""
    config = AutoConfig.from_pretrained(folder)
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise InputError(f"{folder} is not built like SmolLM2. Use llama.cpp's convert_hf_to_gguf.py.")
    with _written_whole(file) as partial:
        # The tensors wait in a temporary file, so that the model is never in memory as a whole.
        writer = gguf.GGUFWriter(partial, "llama", use_temp_file=True)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
        _add_shape(writer, config)
        _add_tokenizer(writer, AutoTokenizer.from_pretrained(folder))
        _add_tensors(writer, config, folder)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def quantize(source: Path, file: Path, quantization: str) -> None:
    if not (program := shutil.which("llama-quantize")):
        raise InputError("llama-quantize is not on PATH. It comes with llama.cpp: see docs/llama-cpp.md.")
    with _written_whole(file) as partial:
        command = [program, str(source), str(partial), quantization]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"llama-quantize cannot make {quantization}: {said}")


@contextmanager
def _written_whole(file: Path) -> Iterator[Path]:
    """An interrupted run must not leave half a file, which the next one would keep."""
    partial = file.with_name(f"{file.name}.partial")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _add_shape(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any) -> None:
    numbers = tokenizer.get_vocab()
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    merges = [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(numbers, key=numbers.get))
    writer.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(numbers))])
    # llama.cpp refuses a tokenizer without merges. This one never applies: byte-level text holds no NUL.
    writer.add_token_merges(merges or ["\0 \0"])
    writer.add_add_bos_token(False)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    # Without one, llama.cpp takes GPT-2's number, which is an ordinary token here.
    writer.add_bos_token_id(tokenizer.bos_token_id or tokenizer.eos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def _add_tensors(writer: gguf.GGUFWriter, config: Any, folder: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118 (it is not iterable)
                tensor = tensors.get_tensor(name)
                if "q_proj" in name or "k_proj" in name:
                    # llama.cpp rotates neighbouring pairs, where transformers rotates halves.
                    tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
                stored = tensor.half() if tensor.dim() == 2 else tensor.float()
                writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), stored.numpy())


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.make_gguf", description=__doc__.partition("\n")[0]
    )
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("folder", type=Path, help="where the files go; those already there are kept")
    parser.add_argument("--quantize", nargs="+", default=[], metavar="TYPE", help="such as Q8_0 or Q4_0")
    arguments = parser.parse_args()
    try:
        files = make_gguf(arguments.model, arguments.folder, arguments.quantize)
    except OperatorError as error:
        sys.exit(f"error: {error}")
    print(*files.values(), sep="\n")


if __name__ == "__main__":
    main()
