"""Writes a published Llama-like model as onnxruntime-genai's builder would, but in seconds and with NumPy alone."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import acl
from support import onnx_files as files


def read_bfloat16_tensors(path):
    """From a safetensors file, whose own reader has no NumPy type to give them."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(data[8:start])).items():
        if "data_offsets" in entry:
            halves = data[start:][slice(*entry["data_offsets"])].view("<u2").reshape(entry["shape"])
            yield name, (np.asarray(halves, "uint32") << 16).view("float32")


def write_llama(repository, path, bits=8, positions=1024):
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    heads = {"num_heads": config["num_attention_heads"], "kv_num_heads": config["num_key_value_heads"]}
    depth, norm = config["hidden_size"] // heads["num_heads"], {"epsilon": config["rms_norm_eps"]}
    angles = np.arange(positions)[:, None] * float(config["rope_theta"]) ** (-np.arange(0, depth, 2) / depth)
    constants = {"cos": np.float32(np.cos(angles)), "sin": np.float32(np.sin(angles)), "one": np.array([1])}
    for name, values in read_bfloat16_tensors(hf_hub_download(repository, "model.safetensors")):
        if values.ndim == 1:
            constants[name] = values
        else:
            constants[name], constants[f"{name}.scales"] = acl.quantize_blocks(values, bits)
    nodes, caches, table = [], [], "model.embed_tokens.weight"

    def add(op, *inputs, outputs=None, **attributes):
        is_fused = op in ("MatMulNBits", "GatherBlockQuantized", "GroupQueryAttention")
        outputs = outputs or [str(len(nodes))]
        nodes.append(
            files.node(op, ",".join(inputs), ",".join(outputs), "com.microsoft" if is_fused else None, **attributes)
        )
        return outputs[0]

    def dense(x, name, outputs=None):
        columns, blocks, _ = constants[name].shape
        form = {"K": 32 * blocks, "N": columns, "bits": bits, "block_size": 32, "accuracy_level": 4}
        return add("MatMulNBits", x, name, f"{name}.scales", outputs=outputs, **form)

    last = add("Cast", add("Sub", add("ReduceSum", "attention_mask", "one", keepdims=0), "one"), to=6)
    total = add("Cast", add("Shape", "attention_mask", start=1), to=6)
    x = add("GatherBlockQuantized", add("Flatten", table), "input_ids", f"{table}.scales", bits=bits, block_size=32)
    for layer in range(config["num_hidden_layers"]):
        weights, own = f"model.layers.{layer}.{{}}.weight".format, [f"{layer}.key", f"{layer}.value"]
        caches += own
        y = add("SimplifiedLayerNormalization", x, weights("input_layernorm"), **norm)
        new = [dense(y, weights(f"self_attn.{part}_proj")) for part in "qkv"]
        inputs = *new, *(f"past_key_values.{each}" for each in own), last, total, "cos", "sin"
        outputs = [f"attended.{layer}", *(f"present.{each}" for each in own)]
        y = add("GroupQueryAttention", *inputs, outputs=outputs, do_rotary=1, **heads)
        x = add("Add", x, dense(y, weights("self_attn.o_proj")))
        y = add("SimplifiedLayerNormalization", x, weights("post_attention_layernorm"), **norm)
        gate, up = dense(y, weights("mlp.gate_proj")), dense(y, weights("mlp.up_proj"))
        x = add("Add", x, dense(add("Mul", add("Mul", gate, add("Sigmoid", gate)), up), weights("mlp.down_proj")))
    dense(add("SimplifiedLayerNormalization", x, "model.norm.weight", **norm), table, ["logits"])

    cache_shape = ["batch", heads["kv_num_heads"], "past", depth]
    inputs = [
        files.value("input_ids", "int64", ["batch", "new"]),
        files.value("attention_mask", "int64", ["batch", "all"]),
    ]
    inputs += [files.value(f"past_key_values.{each}", "float32", cache_shape) for each in caches]
    body = files.graph(nodes, inputs, ["logits", *(f"present.{each}" for each in caches)], constants)
    path.write_bytes(files.model(body, {"": 21, "com.microsoft": 1}))
