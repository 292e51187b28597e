import pytest

from blog_monitor.models.cache import model_cache


@pytest.fixture
def embedder():
    return model_cache.get_or_load_embedder()
