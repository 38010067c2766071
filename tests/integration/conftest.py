import pytest

pytest.register_assert_rewrite("support.harness")

from support.harness import Sandbox  # noqa: E402


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox
