import os

import pytest
import zarr

from flatdist import FlatClustering, FlatdistError
from flatdist.storage.atomic import staging, writing
from flatdist.storage.records import Records, open_store
from flatdist.storage.run_store import owning, status


@pytest.mark.parametrize("wrap", [str, zarr.storage.LocalStore])
def test_a_store_needs_no_hard_links(people, tmp_path, monkeypatch, wrap):
    monkeypatch.delattr(os, "link")
    assert FlatClustering(store=wrap(tmp_path)).fit(people[0]).n_clusters_ == 2


def test_a_claim_that_was_cut_short_holds_nothing(tmp_path):
    (tmp_path / "owners").mkdir()
    (tmp_path / "owners/1").touch()
    with owning(records := Records(open_store(tmp_path))):
        assert status(records).state == "running"


def test_a_living_claim_holds_even_below_one_that_was_cut_short(tmp_path):
    with owning(records := Records(open_store(tmp_path))):
        (tmp_path / "owners/2").touch()
        with pytest.raises(FlatdistError, match="Another job"), owning(records):
            pass


def test_a_draft_is_absolute_so_that_workers_in_other_folders_find_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with staging("out[1]/labels") as draft:
        assert draft == str(tmp_path / "out[1]/labels.partial")
        os.mkdir(draft)
    assert os.listdir("out[1]") == ["labels"]


def test_a_file_never_lands_inside_a_folder_of_its_name(tmp_path):
    (tmp_path / "a").mkdir()
    with pytest.raises(FlatdistError, match="Is a directory"), writing(str(tmp_path / "a")):
        pass
    assert list(tmp_path.rglob("*")) == [tmp_path / "a"]
