import pytest

from anadrome import UserError
from anadrome.storage import CLAIM, LOCK, claim, replacing, write_text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(tmp_path / "file") as scratch:
        scratch.write_text("ha")
        raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def killed_while_writing(path):
    never_ended = replacing(path)
    never_ended.__enter__().with_name(".tmp-of-a-library").touch()
    return never_ended


def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    _killed = killed_while_writing(tmp_path / "file")
    write_text(tmp_path / "file", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_resumed_job_clears_what_a_killed_one_left(tmp_path):
    with claim(tmp_path, {}):
        _killed = killed_while_writing(tmp_path / "file")
    with claim(tmp_path, {}):
        assert [path.name for path in tmp_path.iterdir() if path.name not in (CLAIM, LOCK)] == []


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
