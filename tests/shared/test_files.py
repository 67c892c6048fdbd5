import pytest

from orbayes.shared import OrbayesError
from orbayes.shared.files import read_at_most, whole_file, write_whole


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    def interrupted():
        with whole_file(tmp_path / "map.tif", overwrite=True) as draft:
            draft.write_bytes(b"half")
            raise KeyboardInterrupt

    write_whole(tmp_path / "map.tif", b"old", overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("map.tif", b"old")]


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big").write_bytes(bytes(11))
    assert read_at_most(tmp_path / "big", 11, "key") == bytes(11)
    with pytest.raises(OrbayesError, match="larger than any key"):
        read_at_most(tmp_path / "big", 10, "key")
