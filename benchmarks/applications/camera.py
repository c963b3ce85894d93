"""A security camera: motion in NV12 frames, its blobs, and a detector on each. The usual tools are OpenCV and LiteRT.

The detector is a uint8 SSD with TFLite's post-processing, such as TensorFlow's coco_ssd_mobilenet_v1_1.0_quant.
A result is each blob's frame, box and best class.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

TITLE = "A security camera, 90 frames of 720p"
HEIGHT, WIDTH, FRAMES = 720, 1280, 90
CELL, LEARNING_RATE, THRESHOLD, LEAST_AREA = 4, 0.05, 25, 800
SMALL = HEIGHT // CELL, WIDTH // CELL


def write_inputs(folder: str) -> dict[str, str]:
    """Someone crosses the scene during a third of the frames. The photographs are scikit-image's."""
    from skimage import data

    import acl

    rng, path = np.random.default_rng(0), f"{folder}/camera.nv12"
    scene, person = acl.resize(data.rocket(), (HEIGHT, WIDTH)), acl.resize(data.astronaut(), (320, 320), "area")
    noise = rng.integers(0, 8, (HEIGHT + FRAMES, WIDTH, 3), "uint8")
    with open(path, "wb") as stream:
        for index in range(FRAMES):
            picture = acl.add(scene, noise[index : index + HEIGHT])
            if 0 <= (left := 32 * (index - FRAMES // 3)) < WIDTH - 320:
                picture[300:620, left : left + 320] = person
            stream.write(acl.convert_color(picture, "rgb", "nv12").tobytes())
    return {"frames": path}


def frames(path: str) -> Iterator[np.ndarray]:
    with open(path, "rb") as stream:
        while data := stream.read(HEIGHT * 3 // 2 * WIDTH):
            yield np.frombuffer(data, "uint8").reshape(-1, WIDTH)


def with_acl(files: dict[str, str], threads: int) -> list[list[int]]:
    import acl

    detector, background, found = acl.load(files["model"]), None, []
    for index, frame in enumerate(frames(files["frames"])):
        smooth = acl.cast(acl.gaussian_blur(acl.resize(frame[:HEIGHT], SMALL, "area"), 3), "float32")
        background = smooth.copy() if background is None else background
        changed = acl.greater(acl.absdiff(smooth, background), THRESHOLD)
        acl.accumulate_weighted(smooth, background, LEARNING_RATE, out=background)
        _, boxes, areas = acl.connected_components(acl.dilate(acl.erode(changed, 3), 7))
        for box in (CELL * boxes[areas >= LEAST_AREA]).tolist():
            crop = acl.preprocess(frame, detector.inputs[0].shape[1:3], source="nv12", crop=box, dtype="uint8")
            _, classes, _, _ = detector.run(crop).values()
            found.append([index, *box, int(classes[0, 0])])
    return found


def with_usual_tools(files: dict[str, str], threads: int) -> list[list[int]]:
    import cv2
    from ai_edge_litert.interpreter import Interpreter

    detector, background, found = Interpreter(files["model"], num_threads=threads), None, []
    detector.allocate_tensors()
    (image,), (_, classes, _, _) = detector.get_input_details(), detector.get_output_details()
    for index, frame in enumerate(frames(files["frames"])):
        small = cv2.resize(frame[:HEIGHT], SMALL[::-1], interpolation=cv2.INTER_AREA)
        smooth = cv2.GaussianBlur(small, (3, 3), 0).astype("float32")
        background = smooth.copy() if background is None else background
        changed = cv2.compare(cv2.absdiff(smooth, background), THRESHOLD, cv2.CMP_GT)
        cv2.accumulateWeighted(smooth, background, LEARNING_RATE)
        opened = cv2.dilate(cv2.erode(changed, np.ones((3, 3))), np.ones((7, 7)))
        blobs = cv2.connectedComponentsWithStats(opened)[2][1:]
        for x, y, width, height in (CELL * blobs[blobs[:, 4] >= LEAST_AREA, :4]).tolist():
            chroma = frame[HEIGHT + y // 2 : HEIGHT + (y + height) // 2, x : x + width].reshape(height // 2, -1, 2)
            crop = cv2.cvtColorTwoPlane(frame[y : y + height, x : x + width], chroma, cv2.COLOR_YUV2RGB_NV12)
            detector.set_tensor(image["index"], cv2.resize(crop, image["shape"][2:0:-1].tolist())[None])
            detector.invoke()
            found.append([index, x, y, x + width, y + height, int(detector.get_tensor(classes["index"])[0, 0])])
    return found


def agree(ours: list[list[int]], theirs: list[list[int]]) -> bool:
    """The libraries round differently, which may move a blob's edge, or tip a detector that is in doubt."""
    if not ours or [row[0] for row in ours] != [row[0] for row in theirs]:
        return False
    differences = abs(np.array(ours) - theirs)
    return np.median(differences[:, 1:5].max(1)) <= CELL and np.mean(differences[:, 5] == 0) >= 0.8
