import pytest

from tests.infra.stages import EVERYTHING, synthesize


@pytest.fixture(scope="session")
def production(tmp_path_factory):
    """A real stage that uses every kind of setting which the stack acts on."""
    return synthesize(tmp_path_factory.mktemp("production"), EVERYTHING)
