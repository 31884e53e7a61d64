"""How the review page chooses images and learns from few labels."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.review.active_learning import (
    Embeddings,
    Projection,
    fit_supervised,
    most_informative,
    self_train,
)


def learn(labelled, targets, unlabelled, exclusive):
    supervised = fit_supervised(labelled, targets, exclusive)
    return supervised, self_train(supervised, labelled, targets, unlabelled)


def clusters(seed, sizes, noise=0.3):
    random = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    centres = random.normal(size=(len(sizes), 64))
    features = (centres[kinds] + noise * random.normal(size=(len(kinds), 64))).astype(np.float32)
    return Projection.of(features)(features), kinds


@given(st.integers(0, 1000), st.lists(st.integers(8, 20), min_size=2, max_size=8))
def test_the_first_picks_are_one_from_each_cluster(seed, sizes):
    vectors, kinds = clusters(seed, sizes)
    picks = most_informative(vectors, None, vectors[:0], len(sizes))
    assert sorted(kinds[picks]) == list(range(len(sizes)))


def test_picks_go_where_there_is_no_label_and_where_the_model_is_unsure():
    vectors, kinds = clusters(0, [30, 30, 10])
    assert kinds[most_informative(vectors, None, vectors[[0, 30]], 1)] == [2]
    assert kinds[most_informative(vectors, np.where(kinds == 2, 0, 1), vectors[[0]], 1)] == [2]
    assert kinds[most_informative(vectors, np.where(kinds == 1, 0, 1), vectors[[0]], 1)] == [1]


@given(st.integers(1, 6), st.integers(1, 5))
def test_even_identical_images_are_placed_and_picked_once_each(images, width):
    embeddings = Embeddings(images)
    embeddings.add(list(range(images)), np.ones((images, width), np.float32))
    assert np.isfinite(embeddings.vectors).all()
    assert sorted(most_informative(embeddings.vectors, None, embeddings.vectors[:0], 10)) == [
        *range(images)
    ]


def test_unlabelled_images_improve_the_suggestions():
    vectors, kinds = clusters(0, [100] * 4, noise=2)
    targets, labelled = np.eye(4, dtype=bool)[kinds], np.arange(0, 400, 50)
    learners = learn(vectors[labelled], targets[labelled], vectors, exclusive=True)
    plain, better = ((each.predict(vectors)[0] == targets).all(axis=1).mean() for each in learners)
    assert better > plain + 0.03


def test_many_labels_or_none_can_be_suggested():
    vectors, kinds = clusters(0, [20] * 4)
    targets, labelled = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)[kinds], slice(0, 80, 10)
    _, learner = learn(vectors[labelled], targets[labelled], vectors, exclusive=False)
    assert (learner.predict(vectors)[0] == targets).all()
