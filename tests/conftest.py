import pytest

from support.runners import SessionRunner


@pytest.fixture(scope="session")
def runner():
    return SessionRunner()
