"""A name that plug-ins may import does not disappear without a word in the changelog."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import api

HERE = Path(__file__).parent
RECORDED = set((HERE / "public_names.txt").read_text().split())
PACKAGES = ("api", "informers", "manager", "manager.program", "manager.sandbox", "controllers.deviceplugin")


def public_names():
    names = {f"{package}:{name}" for package in PACKAGES for name in import_module(package).__all__}
    for module in (import_module(f"api.{each.name}") for each in iter_modules(api.__path__) if not each.ispkg):
        for name, value in vars(module).items():
            if isinstance(value, type) and issubclass(value, api.Resource) and value.__module__ == module.__name__:
                names.add(f"{module.__name__}:{name}")
    return names


def test_a_recorded_name_is_public_and_can_be_imported_unless_the_changelog_announces_its_removal():
    changelog, public = (HERE.parent / "CHANGELOG.md").read_text(), public_names()
    assert [name for name in sorted(RECORDED - public) if f"`{name.replace(':', '.')}`" not in changelog] == []
    for module, _, name in (each.partition(":") for each in public):
        assert hasattr(import_module(module), name), f"{module} lists {name}, but does not have it"


def test_a_new_public_name_is_recorded():
    assert sorted(public_names() - RECORDED) == [], "add these to tests/public_names.txt"
