from same_team import SameTeam

from kubesched.testing import node, pod, schedule


def test_a_teams_node_is_for_that_team():
    reserved = node("a", labels={"example.com/team": "search"})
    pods = pod("ours", namespace="search"), pod("theirs", namespace="ads")
    assert schedule(reserved, *pods, plugins=[SameTeam]) == {"search/ours": "a", "ads/theirs": None}
