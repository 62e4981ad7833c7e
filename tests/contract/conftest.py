import pytest

from support.contract import Models


@pytest.fixture(scope="session")
def models():
    with Models() as opened:
        yield opened
