import psutil
import pytest

from flatdist.execution import clusters
from flatdist.execution.memory import memory_limit

HOST = psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/", {"memory.max": "max"}, HOST),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 7}, 7),
        ("0::/a", {"b/memory.max": 7, "a/memory.max": 2 * HOST}, HOST),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/", {"memory/memory.limit_in_bytes": 9}, 9),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 8}, 8),
    ],
)
def test_the_least_limit_above_this_process_counts(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (contents | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert memory_limit(tmp_path) == expected


def test_without_control_groups_the_host_is_the_limit(tmp_path):
    assert memory_limit(tmp_path) == HOST


def test_local_workers_share_the_limit(monkeypatch):
    monkeypatch.setattr(clusters, "memory_limit", lambda: 9000)
    assert clusters.arguments_for(clusters.Place(workers=3), None)["memory_limit"] == 3000
