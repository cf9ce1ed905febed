"""Whole episodes on the built-in maps, with everything in them."""

import pyarrow.parquet as pq
import pytest

from hdsim_scenarios import run


@pytest.mark.parametrize(("road", "vehicles", "parked"), [("town", 110, 12), ("roundabout", 25, 3)])
def test_normal_traffic_gets_past_parked_cars(tmp_path, road, vehicles, parked):
    episode = run(map=road, vehicles=vehicles, parked=parked, fleet="urban", duration=200, seed=1, out=tmp_path)
    assert episode.summary["collisions"] == 0
    late = pq.read_table(tmp_path / "trajectories.parquet", filters=[("t", ">", 80.0), ("kind", "!=", "obstacle")])
    actors = late.group_by("id").aggregate([("speed", "max"), ("t", "count")]).to_pylist()
    assert all(actor["speed_max"] > 1.0 for actor in actors if actor["t_count"] >= 1200)


@pytest.mark.parametrize("stack", ["basic", "careful"])
@pytest.mark.parametrize("road", ["town", "highway", "roundabout"])
def test_a_built_in_stack_completes_a_route_in_normal_traffic(tmp_path, road, stack):
    episode = run(map=road, stack=stack, vehicles=20, fleet="urban", record=False, out=tmp_path)
    assert episode.status == "completed"
    assert not any(episode.summary["measures"]["infractions"].values())
