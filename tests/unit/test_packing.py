from gpuyard.planner.nodes import Resources
from gpuyard.planner.packing import Packing, fits_in_any_order, weight
from hypothesis import given
from hypothesis import strategies as st

ROOM = Resources(16, 16, 4, 6)
groups = st.lists(
    st.tuples(
        st.builds(Resources, st.integers(1, 16), st.integers(1, 16), st.integers(0, 4), st.just(1)), st.integers(0, 5)
    ),
    max_size=5,
)


def one_by_one(pods, choose):
    nodes = []
    for pod in pods:
        able = [index for index, free in enumerate(nodes) if pod.times_into(free)]
        if able:
            index = choose(able)
            nodes[index] = nodes[index].minus(pod)
        else:
            nodes.append(ROOM.minus(pod))
    return len(nodes)


@given(groups)
def test_packing_loses_no_pod_overfills_no_node_and_opens_none_in_vain(pods):
    packing = Packing(ROOM).adding(pods)
    for kind in range(4):
        used = sum((ROOM[kind] - free[kind]) * nodes for free, nodes in packing.free)
        assert used == sum(pod[kind] * number for pod, number in pods)
    assert all(min(free) >= 0 and free != ROOM for free, _ in packing.free)
    # Two nodes whose pods would fit on one cannot both be in use.
    free = [left for left, nodes in packing.free for _ in range(nodes)]
    assert not [1 for i, a in enumerate(free) for b in free[i + 1 :] if ROOM.minus(a).times_into(b)]


@given(groups, st.randoms())
def test_what_is_said_to_fit_in_any_order_does(pods, random):
    nodes, each = Packing(ROOM).adding(pods).nodes + random.randint(0, 2), [pod for pod, n in pods for _ in range(n)]
    random.shuffle(each)
    assert not fits_in_any_order(pods, ROOM, nodes) or one_by_one(each, random.choice) <= nodes


def test_large_pods_go_first():
    small, large = Resources(1, 1, 1), Resources(1, 1, 3)
    assert weight(large, ROOM) > weight(small, ROOM)
    assert Packing(ROOM).adding([(small, 2), (large, 2)]).nodes == 2
    assert not fits_in_any_order([(small, 2), (large, 2)], ROOM, 2)


def test_a_million_pods_take_no_million_steps():
    assert len(Packing(ROOM).adding([(Resources(1, 1, 1), 10**6 + 1)]).free) == 2
