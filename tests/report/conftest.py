import pytest

from support.recorded import rear_ended


@pytest.fixture(scope="session")
def crash(tmp_path_factory):
    return rear_ended(tmp_path_factory.mktemp("crash"))
