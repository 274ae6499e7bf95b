import re

import pytest
from running import CHECKOUT


@pytest.mark.filterwarnings("error")
def test_the_examples_run(tmp_path, monkeypatch):
    page = (CHECKOUT / "docs" / "python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {"__name__": "manual"})
