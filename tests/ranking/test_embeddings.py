import numpy as np
import pytest


def test_translations_are_nearer_than_unrelated_texts(embedder):
    english, chinese, unrelated = embedder.embed_texts(
        ["How to bake a sponge cake", "怎样烤海绵蛋糕", "The striker scored twice in the final"]
    )
    assert english @ chinese > english @ unrelated + 0.2
    assert english @ english == pytest.approx(1, abs=1e-5)


def test_vector_is_independent_of_batch(embedder):
    texts = [f"Chapter {number} of the manual" for number in range(600)]
    assert np.allclose(embedder.embed_texts(texts)[-1], embedder.embed_texts(texts[-1:])[0])


def test_texts_without_words_have_finite_vectors(embedder):
    vectors = embedder.embed_texts(["", " https://blog.example/post ", "\ud800"])
    assert not vectors[:2].any() and np.isfinite(vectors).all()
