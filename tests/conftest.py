import pytest

from support.driver import DriverRunner
from support.runners import SessionRunner, TorchRunner


def pytest_addoption(parser):
    parser.addoption(
        "--runner",
        default="session",
        help="for tests/operators: session, torch-cpu, torch-cuda, or a driver's command line",
    )


@pytest.fixture(scope="session")
def runner(request):
    choice = request.config.getoption("--runner")
    if choice == "session":
        yield SessionRunner()
    elif choice.startswith("torch-"):
        yield TorchRunner(choice.removeprefix("torch-"))
    else:
        driver = DriverRunner(choice)
        yield driver
        driver.close()
