"""A model's text, labels and normalisation. The slots' numbers follow TFLite Support's metadata_schema.fbs.

They are a second FlatBuffer within the first, and the files that it names are a ZIP archive after both.
"""

from __future__ import annotations

from acl._kernels.formats.flatbuffers import Buffer, Table
from acl.formats.source import Corrupt, Source
from acl.formats.tflite.records import Description, Meaning, Model

_TEXT_SLOTS = {"name": 0, "description": 1, "version": 2, "author": 4, "license": 5}
_NORMALIZATION, _BOUNDING_BOX = 1, 3  # Members of unions.
_LABEL_FILES = 2, 3  # They name the places along an axis, or the values.
_BOX_FORMS = {1: "corners", 2: "corner and size", 3: "centre and size"}
_MOST_LABEL_BYTES = 1 << 24


def read_description(model: Model, source: Source) -> Description:
    texts = {name: text for name, data in model.metadata.items() if (text := _as_text(data))}
    if model.description:
        texts["description"] = model.description
    if not (data := model.metadata.get("TFLITE_METADATA")):
        return Description(texts, [], [])
    try:
        root = Buffer(data).root()
        texts |= {key: text for key, slot in _TEXT_SLOTS.items() if (text := root.text(slot))}
        main = root.tables(3)[:1]
        inputs, outputs = ([each for subgraph in main for each in subgraph.tables(slot)] for slot in (2, 3))
        description = Description(texts, list(map(_meaning, inputs)), list(map(_meaning, outputs)))
        files = [_label_file(each) for each in outputs]
        labels = _read_labels(source, set(files) - {""}) if any(files) else {}
    except Corrupt as cause:
        raise Corrupt(f"the metadata of {source} is cut short or corrupt: {cause}") from None
    for meaning, name in zip(description.outputs, files, strict=True):
        meaning.labels = labels.get(name)
    return description


def _as_text(data: bytes) -> str:
    """Nothing, if the entry is binary."""
    data = data.rstrip(b"\0")
    text = data.decode("utf-8", "replace")
    return text if "\ufffd" not in text and "".join(text.split()).isprintable() else ""


def _meaning(tensor: Table) -> Meaning:
    meaning = Meaning(tensor.text(0))
    for unit in tensor.tables(4):
        if unit.scalar(0, "B") == _NORMALIZATION and (options := unit.table(1)):
            meaning.mean, meaning.std = options.numbers(0, "f"), options.numbers(1, "f")
    content = tensor.table(3)
    if content and content.scalar(0, "B") == _BOUNDING_BOX and (box := content.table(1)):
        meaning.box_order = box.numbers(0, "I") or meaning.box_order
        meaning.box_form = _BOX_FORMS.get(box.scalar(1, "b")) if sorted(meaning.box_order) == [0, 1, 2, 3] else None
        meaning.box_is_in_pixels = box.scalar(2, "b") == 1
    return meaning


def _label_file(tensor: Table) -> str:
    """The first has the classes' own names, and any others are translations."""
    return next((file.text(0) for file in tensor.tables(6) if file.scalar(2, "b") in _LABEL_FILES), "")


def _read_labels(source: Source, names: set[str]) -> dict[str, tuple[str, ...]]:
    """A name a line. Tools that rewrite a model often drop the archive, which leaves it with no labels."""
    from acl.formats.tflite.archive import read_members

    labels = {}
    for name, data in read_members(source.data, names, _MOST_LABEL_BYTES).items():
        lines = data.removeprefix(b"\xef\xbb\xbf").splitlines()
        while lines and not lines[-1].strip():
            lines.pop()
        labels[name] = tuple([line.decode("utf-8", "backslashreplace").strip() for line in lines])
    return labels
