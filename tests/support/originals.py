"""The CRDs that a cluster has before a migration."""

from pathlib import Path

import yaml

_ORIGINALS = Path(__file__).parents[3] / "shared" / "crds"


def install_original_crds(sandbox, *controllers):
    """The original projects' own where a copy lies beside the checkout. Otherwise ours, without the policies."""
    if _ORIGINALS.exists():
        texts = [file.read_text() for name in controllers for file in sorted((_ORIGINALS / name).glob("*.yaml"))]
    else:
        texts = [sandbox.watchbill("crds", f"--controllers={','.join(controllers)}").stdout]
    documents = (document for text in texts for document in yaml.load_all(text, yaml.CSafeLoader) if document)
    sandbox.admin.apply(*(document for document in documents if document["kind"] == "CustomResourceDefinition"))
