import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test, in place of the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("STOKER_CACHE", str(folder))
    return folder
