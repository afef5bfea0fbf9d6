import io
import json
import zipfile

import numpy as np
import pytest

from kimbal_dsl import KimbalError
from kimbal_dsl.core import serialization
from kimbal_dsl.table import Column, Schema, Table


@pytest.fixture
def saved(tmp_path):
    schema = Schema((Column("x"), Column("c", ("a", "b"))), "y", ("no", "yes"), 1)
    serialization.save(Table.of(np.array([[0.5, 1], [np.nan, 0]]), np.array([0, 1]), schema), tmp_path / "t")
    return tmp_path / "t"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_file_reads_back(saved):
    table = serialization.load(saved, Table)
    assert np.array_equal(table.X, [[0.5, 1], [np.nan, 0]], equal_nan=True)
    assert table.schema.columns[1] == Column("c", ("a", "b"))


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("kimbal.json", lambda text: json.dumps(json.loads(text) | {"format": 99}), "upgrade"),
        ("kimbal.json", lambda text: text.replace(b'"table"', b'"os.system"'), "does not know"),
        ("0.npy", lambda _: npy(np.array([{}], object)), "damaged"),
        ("1.npy", lambda _: npy(np.array([0, 7], np.int32)), "damaged"),
    ],
)
def test_foreign_contents_are_refused(saved, name, change, said):
    rewrite(saved, name, change)
    with pytest.raises(KimbalError, match=said):
        serialization.load(saved, Table)


def test_a_changed_byte_is_refused_or_changes_nothing(saved):
    whole, sound = saved.read_bytes(), serialization.load(saved, Table)
    refused = 0
    for at in range(0, len(whole), 3):
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        try:
            table = serialization.load(saved, Table)
        except KimbalError:
            refused += 1
        else:
            assert (table.schema, table.X.tobytes(), table.y.tolist()) == (
                sound.schema,
                sound.X.tobytes(),
                [0, 1],
            )
    assert refused > len(whole) / 6
