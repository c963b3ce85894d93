import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def needs_extras(page):
    return bool(re.search(r"acl\.load|acl\.cl\b|import (cl|onnx)", "".join(examples(page))))


def run_examples(page):
    namespace = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), namespace)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
