import pytest

pytest.importorskip("gymnasium", reason="needs the extra `gym`")
pytest.importorskip("pettingzoo", reason="needs the extra `gym`")
