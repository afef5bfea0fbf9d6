from tests.datasets.conftest import read as read
