import pytest

pytest.register_assert_rewrite("cards")

import cards  # noqa: E402
import node  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def gpus():
    cards.load_driver()
    cards.pass_for(cards.AMD)


@pytest.fixture(autouse=True)
def idle_node():
    node.configure(allow_users=True)
    yield
    node.clear_jobs()
