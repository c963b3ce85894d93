"""Write an OpenCL kernel with acl.ckw, and run it on a picture: the strength of its edges, by Sobel's filter.

    python examples/custom_kernel.py edges.png --picture photo.jpg

It needs Pillow and the [cl] extra.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import acl.cl
from acl import ckw


def write_kernel() -> ckw.Kernel:
    """One work-item for each pixel. The picture's size is an argument, so the kernel serves any."""
    writer, sampler = ckw.KernelWriter(), ckw.TensorSampler()
    gray = writer.declare_tensor_argument("gray", ckw.TensorInfo("uint8"))
    edges = writer.declare_tensor_argument("edges", ckw.TensorInfo("uint8"))
    gain = writer.declare_scalar_argument("gain", "float32")
    x, y = writer.global_id(0), writer.global_id(1)

    writer.op_comment("The 3 x 3 pixels around this one. The border repeats.")
    codes = writer.declare_tile("codes", ckw.TileInfo("uint8", 3, 3))
    rows = ckw.clamp(y + writer.constant([[-1], [0], [1]], "int32"), 0, gray.dim1() - 1)
    for column in range(3):
        writer.op_load_indirect(codes[:, column], gray, sampler, ckw.clamp(x + column - 1, 0, gray.dim0() - 1), rows)

    pixels = codes.cast("float32")
    across, down = pixels[:, 2] - pixels[:, 0], pixels[2] - pixels[0]
    dx = across[0] + 2 * across[1] + across[2]
    dy = down[0, 0] + 2 * down[0, 1] + down[0, 2]
    strength = gain * ckw.sqrt(dx * dx + dy * dy)
    writer.op_store(edges, strength.cast("uint8", "saturate", nearest=True), sampler, x, y)
    return writer.emit_kernel("sobel_strength")


def find_edges(gray: np.ndarray, gain: float) -> np.ndarray:
    height, width = gray.shape
    edges = acl.cl.Tensor.empty(gray.shape, "uint8")
    acl.cl.launch(write_kernel(), (width, height), {"gray": acl.cl.Tensor(gray), "edges": edges, "gain": gain})
    return edges.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description="Find a picture's edges with a kernel that acl.ckw writes.")
    parser.add_argument("output", type=Path, help="a new file for the result")
    parser.add_argument("--picture", type=Path, help="by default, the Mandelbrot set")
    parser.add_argument("--gain", type=float, default=0.5)
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists; name a new file")
    try:
        if options.picture:
            with options.picture.open("rb") as file:
                picture = ImageOps.exif_transpose(Image.open(file)).convert("L")
        else:
            picture = Image.effect_mandelbrot((640, 480), (-2.2, -1.2, 1.0, 1.2), 64)
        Image.fromarray(find_edges(np.asarray(picture), options.gain)).save(options.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(write_kernel().source_code)


if __name__ == "__main__":
    main()
