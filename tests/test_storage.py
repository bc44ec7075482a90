import pytest

from anadrome import UserError
from anadrome.storage import claim, remove, replacing, write_text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(tmp_path / "file") as scratch:
        scratch.write_text("ha")
        raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


@pytest.mark.parametrize(("then", "left"), [(lambda path: write_text(path, "new"), ["file"]), (remove, [])])
def test_what_a_killed_writer_left_is_cleared(tmp_path, then, left):
    never_ended = replacing(tmp_path / "file")
    never_ended.__enter__().with_name(".tmp-of-a-library").touch()
    then(tmp_path / "file")
    assert [path.name for path in tmp_path.iterdir()] == left


def test_other_work_is_never_overwritten(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UserError, match="other files"), claim(tmp_path, {}):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_one_writer_at_a_time(tmp_path):
    with claim(tmp_path, {}), pytest.raises(UserError, match="Another process"), claim(tmp_path, {}):
        pass


def test_a_job_that_wrote_nothing_frees_its_folder(tmp_path):
    with claim(tmp_path, {"seed": 0}):
        pass
    with claim(tmp_path, {"seed": 1}):
        (tmp_path / "result").touch()
    with pytest.raises(UserError, match="different seed"), claim(tmp_path, {"seed": 0}):
        pass
