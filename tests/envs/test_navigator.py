from pathlib import Path

import dqnlab


def arrives(maze):
    return dqnlab.evaluate("navigator", 1, maze=maze, step_limit=5000).success_rate == 1


def test_it_backs_out_of_a_dead_end_that_points_at_the_goal():
    Path("trap.txt").write_text("############\n#S.......#G#\n#.########.#\n#..........#\n############\n")
    assert arrives("trap.txt")


def test_it_arrives_in_unseen_mazes_of_mixed_kinds():
    assert dqnlab.evaluate("navigator", 100).success_rate >= 0.98


def test_it_arrives_in_contest_mazes_and_misleading_grids(shared):
    assert sum(map(arrives, (shared / "mazes/contest").iterdir())) >= 57
    assert sum(map(arrives, (shared / "mazes/grids").iterdir())) == 6


def test_the_first_navigator_still_solves_corridors():
    scored = dqnlab.evaluate(Path(__file__).parents[1] / "fixtures/navigator-1.zip", 50)
    assert scored.success_rate == 1 and scored.path_ratio <= 1.05
