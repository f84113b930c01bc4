import shutil

from charts.generator.files import CHART, generated_files

files = generated_files()
shutil.rmtree(CHART / "generated", ignore_errors=True)
for name, text in files.items():
    (CHART / name).parent.mkdir(parents=True, exist_ok=True)
    (CHART / name).write_text(text)
