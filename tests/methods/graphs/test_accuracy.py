"""Accuracy on real graphs with a fifth of the labels known."""

import pytest

import kimbal_dsl as kim

SITES = ("cornell", "texas", "washington", "wisconsin")


def accuracies(data, links, runs):
    spec = (
        f"data {data} | links {links} | fit nb, wvrn, cotrain, pool | eval accuracy labelled=20% runs={runs}"
    )
    return kim.run(spec, jobs=1).results.accuracy


def test_cora():
    nb, wvrn, cotrain, pool = accuracies("cora", "direct", 10)
    assert (nb, wvrn) == pytest.approx((0.695, 0.817), abs=0.015)
    assert cotrain >= 0.79 and pool >= 0.855


def test_citeseer(archives):
    nb, wvrn, cotrain, pool = accuracies(f'"{archives.as_posix()}/citeseer"', "direct", 10)
    assert cotrain >= 0.71 and pool >= 0.735 and pool >= max(nb, wvrn)


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("form", ['webkb-linqs/{}.content"', 'webkb"(site={}, ignore=other)'])
def test_pool_is_never_behind_on_the_universities(archives, form, site):
    nb, wvrn, _, pool = accuracies(f'"{archives.as_posix()}/{form.format(site)}', "cocite", 3)
    assert pool >= max(nb, wvrn)
