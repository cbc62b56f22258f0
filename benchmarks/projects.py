"""Environments in the style of users' projects, and wrappers that put any task in other units.

Importing this module registers them. Those with a `best_return` know their optimum, by dynamic programming.
"""

from functools import cache
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy.stats import poisson


class Stock(gym.Env):
    """A shop orders 0 to 5 boxes of 4 each day for four weeks. Demand depends on the weekday, and money is in cents."""

    DAYS, ROOM, BOX, DEMAND = 28, 40, 4, (4, 4, 5, 6, 9, 14, 2)
    PRICE, COST, DELIVERY, STORAGE = 900, 500, 1500, 40

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 10**6, (3,), np.int64)
        self.action_space = spaces.Discrete(6)

    def _observe(self) -> np.ndarray:
        return np.array([self.stock, self.day % 7, self.DAYS - self.day])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.stock = self.day = 0
        return self._observe(), {}

    @classmethod
    def _trade(cls, stock: Any, boxes: Any, demand: Any) -> tuple[Any, Any]:
        shelved = np.minimum(stock + boxes * cls.BOX, cls.ROOM)
        left = shelved - (sold := np.minimum(shelved, demand))
        return left, cls.PRICE * sold - cls.COST * cls.BOX * boxes - cls.DELIVERY * (boxes > 0) - cls.STORAGE * left

    def step(self, action: int) -> Any:
        self.stock, profit = self._trade(self.stock, int(action), self.np_random.poisson(self.DEMAND[self.day % 7]))
        self.day += 1
        return self._observe(), float(profit), self.day == self.DAYS, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = np.zeros(cls.ROOM + 1)
        stock, boxes, demand = np.ogrid[: cls.ROOM + 1, :6, :60]
        left, profit = cls._trade(stock, boxes, demand)
        for day in reversed(range(cls.DAYS)):
            values = ((profit + values[left]) @ poisson.pmf(range(60), cls.DEMAND[day % 7])).max(axis=1)
        return float(values[0])


class Queues(gym.Env):
    """One server and three queues, for 200 ticks. Waiting costs money, and turning to another queue wastes a tick."""

    TICKS, ROOM = 200, 8
    ARRIVAL, SERVICE, WAITING = np.array([0.2, 0.15, 0.1]), (0.8, 0.6, 0.7), np.array([0.01, 0.02, 0.05])

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(waiting=spaces.Box(0, 1000, (3,), np.int32), server=spaces.Discrete(3))
        self.action_space = spaces.Discrete(3)

    def _observe(self) -> dict[str, Any]:
        return {"waiting": self.waiting.astype(np.int32), "server": self.server}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.waiting, self.server = np.zeros(3, int), 0
        return self._observe(), {}

    def step(self, action: int) -> Any:
        cost, draws = float(self.WAITING @ self.waiting), self.np_random.random(4)
        if action == self.server and self.waiting[action] and draws[3] < self.SERVICE[action]:
            self.waiting[action] -= 1
        self.waiting, self.server = np.minimum(self.waiting + (draws[:3] < self.ARRIVAL), self.ROOM), int(action)
        return self._observe(), -cost, False, False, {}

    @classmethod
    def best_return(cls) -> float:
        lengths = np.arange(cls.ROOM + 1)
        longer, shorter = np.minimum(lengths + 1, cls.ROOM), np.maximum(lengths - 1, 0)
        cost = np.tensordot(cls.WAITING, np.indices([len(lengths)] * 3), 1)
        values = np.zeros((3, *cost.shape))  # [server, each queue's length]
        for _ in range(cls.TICKS):
            for queue, chance in enumerate(cls.ARRIVAL):
                values = chance * values.take(longer, queue + 1) + (1 - chance) * values
            served = [p * values[i].take(shorter, i) + (1 - p) * values[i] for i, p in enumerate(cls.SERVICE)]
            values = np.array([np.maximum(served[i], np.delete(values, i, 0).max(0)) for i in range(3)]) - cost
        return float(values[0, 0, 0, 0])


class TicTacToe(gym.Env):
    """Moving second against a player who completes a line when he can, and else moves at random."""

    LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
    board: tuple[int, ...]

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 2, (3, 3), np.int8)  # empty, ours, his
        self.action_space = spaces.Discrete(9)

    def action_masks(self) -> np.ndarray:
        return np.equal(self.board, 0)

    @staticmethod
    def _placed(board: tuple[int, ...], cell: int, mark: int) -> tuple[int, ...]:
        return (*board[:cell], mark, *board[cell + 1 :])

    @staticmethod
    @cache
    def _has_won(board: tuple[int, ...], mark: int) -> bool:
        return any(all(board[cell] == mark for cell in line) for line in TicTacToe.LINES)

    @staticmethod
    @cache
    def _replies(board: tuple[int, ...]) -> list[tuple[int, ...]]:
        boards = [TicTacToe._placed(board, cell, 2) for cell in range(9) if not board[cell]]
        return [one for one in boards if TicTacToe._has_won(one, 2)] or boards

    def _reply(self) -> None:
        replies = self._replies(self.board)
        self.board = replies[self.np_random.integers(len(replies))]

    def _observe(self) -> np.ndarray:
        return np.array(self.board, np.int8).reshape(3, 3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.board = (0,) * 9
        self._reply()
        return self._observe(), {}

    def step(self, action: int) -> Any:
        if self.board[action]:  # a learner that knows no masks forfeits
            return self._observe(), -1.0, True, False, {}
        self.board = self._placed(self.board, int(action), 1)
        if self._has_won(self.board, 1):
            return self._observe(), 1.0, True, False, {}
        self._reply()
        lost = self._has_won(self.board, 2)
        return self._observe(), -float(lost), lost or 0 not in self.board, False, {}

    @classmethod
    def best_return(cls) -> float:
        @cache
        def after_our_move(board: tuple[int, ...]) -> float:
            return 1.0 if cls._has_won(board, 1) else float(np.mean([after_his(one) for one in cls._replies(board)]))

        def after_his(board: tuple[int, ...]) -> float:
            moves = (after_our_move(cls._placed(board, cell, 1)) for cell in range(9) if not board[cell])
            return -1.0 if cls._has_won(board, 2) else max(moves, default=0.0)

        return after_our_move((0,) * 9)


class Battery(gym.Env):
    """Sell, hold or buy a kilowatt-hour each hour for two days, at a noisy price with a daily swing."""

    HOURS, CELLS, LOSS = 48, 6, 0.9
    NOISE = np.array([-0.04, -0.02, 0.0, 0.02, 0.04])

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = spaces.Discrete(3)

    @classmethod
    def _prices(cls, hour: int) -> np.ndarray:
        return 0.25 + 0.06 * np.sin(hour * np.pi / 12) + cls.NOISE

    def _observe(self) -> np.ndarray:
        self.price = self._prices(self.hour)[self.np_random.integers(len(self.NOISE))]
        return np.array([1000.0 * self.charge, self.price, 3600.0 * self.hour, 230.0])  # watt-hours, seconds, volts

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.charge = self.hour = 0
        return self._observe(), {}

    def step(self, action: int) -> Any:
        change = min(max(self.charge + int(action) - 1, 0), self.CELLS) - self.charge
        income = -change * self.price * (self.LOSS if change < 0 else 1)
        self.charge, self.hour = self.charge + change, self.hour + 1
        return self._observe(), float(income), self.hour == self.HOURS, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = np.zeros(cls.CELLS + 1)
        for hour in reversed(range(cls.HOURS)):
            prices, edged = cls._prices(hour)[:, None], np.pad(values, 1, constant_values=-np.inf)
            values = np.maximum(values, np.maximum(edged[:-2] + cls.LOSS * prices, edged[2:] - prices)).mean(axis=0)
        return float(values[0])


class Seats(gym.Env):
    """Price 30 seats over 60 days. Late customers pay more, and the takings come as one sum at the end."""

    DAYS, SEATS, FARES = 60, 30, np.array([60.0, 100.0, 150.0, 220.0, 320.0])

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (3,), np.float32)
        self.action_space = spaces.Discrete(len(self.FARES))

    @classmethod
    def _chances(cls, day: int) -> np.ndarray:
        return np.minimum(1, 1.6 * np.exp(-cls.FARES / (70 + 2.5 * day)))

    def _observe(self) -> np.ndarray:
        return np.array([self.seats, self.DAYS - self.day, self.takings], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.seats, self.day, self.takings = self.SEATS, 0, 0.0
        return self._observe(), {}

    def step(self, action: int) -> Any:
        if self.np_random.random() < self._chances(self.day)[action]:
            self.seats, self.takings = self.seats - 1, self.takings + float(self.FARES[action])
        self.day += 1
        ended = self.day == self.DAYS or not self.seats
        return self._observe(), self.takings * ended, ended, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = np.zeros(cls.SEATS + 1)
        for day in reversed(range(cls.DAYS)):
            values[1:] += (cls._chances(day)[:, None] * (cls.FARES[:, None] - np.diff(values))).max(axis=0)
        return float(values[-1])


class Jobs(gym.Env):
    """Order eight jobs on one machine. Each minute past a job's deadline costs its weight in dollars."""

    JOBS = 8

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.JOBS + 1,), np.float32)
        self.action_space = spaces.Discrete(self.JOBS)

    MINUTES, WEIGHTS = (25, 60, 15, 45, 80, 30, 55, 20), (3, 9, 1, 4, 7, 6, 2, 5)
    DEADLINES, DELAYS = (90, 150, 40, 120, 200, 60, 100, 260), (0, 10, 30)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        return np.array([*self.left, 480 + self.clock], np.float32), {"action_mask": np.array(self.left, np.int8)}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.left, self.clock = [1] * self.JOBS, 0
        return self._observe()

    @classmethod
    def _fine(cls, job: int, clock: int) -> float:
        return float(cls.WEIGHTS[job] * max(0, clock - cls.DEADLINES[job]))

    def step(self, action: int) -> Any:
        job = int(action) if self.left[action] else self.left.index(1)  # for a learner that knows no masks
        self.left[job] = 0
        self.clock += self.MINUTES[job] + self.DELAYS[self.np_random.integers(len(self.DELAYS))]
        observation, info = self._observe()
        return observation, -self._fine(job, self.clock), not any(self.left), False, info

    @classmethod
    def best_return(cls) -> float:
        @cache
        def value(left: frozenset[int], clock: int) -> float:
            def doing(job: int) -> float:
                ends = [clock + cls.MINUTES[job] + delay for delay in cls.DELAYS]
                return sum(value(left - {job}, end) - cls._fine(job, end) for end in ends) / len(ends)

            return max(map(doing, left), default=0.0)

        return value(frozenset(range(cls.JOBS)), 0)


class Machine(gym.Env):
    """Run, service or replace a machine each week for five years. Wear slows it, and a breakdown is rare but dear."""

    WEEKS, WEAR = 260, np.arange(12)
    INCOME, RISK = 12_000 - 250 * WEAR, 0.0006 * WEAR**2
    SERVICE, REPLACEMENT, BREAKDOWN = 2000, 14_000, 90_000

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(wear=spaces.Discrete(len(self.WEAR)), busy=spaces.Discrete(2))
        self.action_space = spaces.Discrete(3)

    def _observe(self) -> dict[str, int]:
        self.busy = int(self.np_random.random() < 0.5)  # a quiet week earns half as much
        return {"wear": self.wear, "busy": self.busy}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.wear = 0
        return self._observe(), {}

    def step(self, action: int) -> Any:
        if action:
            profit, self.wear = (-self.SERVICE, max(0, self.wear - 3)) if action == 1 else (-self.REPLACEMENT, 0)
        elif self.np_random.random() < self.RISK[self.wear]:
            profit, self.wear = -self.BREAKDOWN, 0
        else:
            profit = self.INCOME[self.wear] * (1 + self.busy) / 2
            self.wear = min(self.wear + int(self.np_random.random() < 0.4), len(self.WEAR) - 1)
        return self._observe(), float(profit), False, False, {}

    @classmethod
    def best_return(cls) -> float:
        values, pay = np.zeros(len(cls.WEAR)), np.outer([0.5, 1], cls.INCOME)
        for _ in range(cls.WEEKS):
            worn = 0.6 * values + 0.4 * values.take(cls.WEAR + 1, mode="clip")
            running = (1 - cls.RISK) * (pay + worn) + cls.RISK * (values[0] - cls.BREAKDOWN)
            resting = np.maximum(values.take(cls.WEAR - 3, mode="clip") - cls.SERVICE, values[0] - cls.REPLACEMENT)
            values = np.maximum(running, resting).mean(axis=0)
        return float(values[0])


class Fishery(gym.Env):
    """Catch 0% to 95% of a stock each year for 40 years. The stock regrows, unless it has been fished out."""

    YEARS, ROOM, SHARES, WEATHER = 40, 2000, np.arange(20) / 20, np.array([0.5, 1.0, 1.5])

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.inf, (2,), np.float64)
        self.action_space = spaces.Discrete(len(self.SHARES))

    def _observe(self) -> np.ndarray:
        return np.array([50.0 * self.shoals, 2030.0 + self.year])  # tonnes

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.shoals, self.year = 600, 0
        return self._observe(), {}

    @classmethod
    def _season(cls, shoals: Any, share: Any, weather: Any) -> tuple[Any, Any]:
        left = shoals * (1 - share)
        grown = np.minimum(left + 0.4 * weather * left * (1 - left / cls.ROOM), cls.ROOM).astype(int)
        return grown * (grown >= 20), 40_000 * shoals * share - 1_500_000 * (share > 0)

    def step(self, action: int) -> Any:
        self.shoals, profit = self._season(self.shoals, self.SHARES[action], self.WEATHER[self.np_random.integers(3)])
        self.year += 1
        return self._observe(), float(profit), self.year == self.YEARS or not self.shoals, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = np.zeros(cls.ROOM + 1)
        grown, profit = cls._season(*np.ix_(np.arange(cls.ROOM + 1), cls.SHARES, cls.WEATHER))
        for _ in range(cls.YEARS):
            values[1:] = (profit + values[grown]).mean(axis=2).max(axis=1)[1:]
        return float(values[600])


class Nim(gym.Env):
    """Take 1 to 3 matches from one of three heaps; whoever takes the last wins. The opponent errs one time in five."""

    HEAPS, MOST, ERRS = 3, 7, 0.2
    heaps: tuple[int, ...]

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, self.MOST, (self.HEAPS,), np.float32)
        self.action_space = spaces.Discrete(3 * self.HEAPS)

    def action_masks(self) -> list[bool]:
        return [heap >= taken for heap in self.heaps for taken in (1, 2, 3)]

    @staticmethod
    def _moves(heaps: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
        choices = ((i, taken) for i, heap in enumerate(heaps) for taken in range(1, min(heap, 3) + 1))
        return {3 * i + taken - 1: (*heaps[:i], heaps[i] - taken, *heaps[i + 1 :]) for i, taken in choices}

    @staticmethod
    @cache
    def _replies(heaps: tuple[int, ...]) -> tuple[list[tuple[int, ...]], np.ndarray]:
        """Where the opponent may go, and the chance of each."""
        moves = list(Nim._moves(heaps).values())
        wins = np.bitwise_xor.reduce(np.array(moves) % 4, axis=1) == 0
        aimed = wins if wins.any() else ~wins
        return moves, Nim.ERRS / len(moves) + (1 - Nim.ERRS) * aimed / aimed.sum()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.heaps = tuple(self.np_random.integers(1, self.MOST + 1, self.HEAPS).tolist())
        return np.array(self.heaps, np.float32), {}

    def step(self, action: int) -> Any:
        moves, reward = self._moves(self.heaps), 0.0
        self.heaps = moves.get(int(action), (0,) * self.HEAPS)  # a learner that knows no masks forfeits
        if any(self.heaps):
            replies, chances = self._replies(self.heaps)
            self.heaps = replies[chances[:-1].cumsum().searchsorted(self.np_random.random())]
        else:
            reward = float(int(action) in moves)
        return np.array(self.heaps, np.float32), reward, not any(self.heaps), False, {}

    @classmethod
    def best_return(cls) -> float:
        @cache
        def after_our_move(heaps: tuple[int, ...]) -> float:
            if not any(heaps):
                return 1.0
            return sum(chance * value(reply) for reply, chance in zip(*cls._replies(heaps), strict=True))

        def value(heaps: tuple[int, ...]) -> float:
            return max(map(after_our_move, cls._moves(heaps).values()), default=0.0)

        return float(np.mean([value(heaps) for heaps in product(range(1, cls.MOST + 1), repeat=cls.HEAPS)]))


class Courier(gym.Env):
    """A robot fetches a parcel from one of three shelves, and takes it to the door. Each move costs a little."""

    FLOOR = ("A...#..B", ".##.#.#.", "....#...", ".#......", ".#.##.#.", "...#C.#D")
    MOVES, COST, FEE = ((0, 1), (1, 0), (0, -1), (-1, 0)), 0.02, 5.0

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 10, (4,), np.int64)  # row, column, shelf, whether it is loaded
        self.action_space = spaces.Discrete(5)

    @classmethod
    def _starts(cls) -> list[tuple[int, ...]]:
        cells = [(row, column) for row, line in enumerate(cls.FLOOR) for column, at in enumerate(line) if at != "#"]
        return [(*cell, shelf, 0) for cell in cells for shelf in range(3)]

    @classmethod
    def _after(cls, state: tuple[int, ...], action: int) -> tuple[tuple[int, ...], bool]:
        row, column, shelf, loaded = state
        if action == len(cls.MOVES):
            at = cls.FLOOR[row][column]
            return (row, column, shelf, int(loaded or at == "ABC"[shelf])), bool(loaded and at == "D")
        down, across = row + cls.MOVES[action][0], column + cls.MOVES[action][1]
        is_free = 0 <= down < len(cls.FLOOR) and 0 <= across < len(cls.FLOOR[0]) and cls.FLOOR[down][across] != "#"
        return ((down, across, shelf, loaded) if is_free else state), False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state = tuple(self.np_random.choice(self._starts()).tolist())
        return np.array(self.state), {}

    def step(self, action: int) -> Any:
        self.state, is_delivered = self._after(self.state, int(action))
        return np.array(self.state), self.FEE * is_delivered - self.COST, is_delivered, False, {}

    @classmethod
    def best_return(cls) -> float:
        values = {(*start[:3], loaded): 0.0 for start in cls._starts() for loaded in (0, 1)}
        for _ in range(60):
            for state in values:
                outcomes = (cls._after(state, action) for action in range(5))
                values[state] = max(cls.FEE if done else values[after] for after, done in outcomes) - cls.COST
        return float(np.mean([values[start] for start in cls._starts()]))


class OtherUnits(gym.Wrapper):
    """Each feature gets its own scale from 0.01 to 1,000, and a shift of up to 100 such units. No bound is declared."""

    def __init__(self, env: gym.Env, reward_factor: float) -> None:
        super().__init__(env)
        shape, rng = env.observation_space.shape or (), np.random.default_rng(0)
        self._scales, self._shifts = 10 ** rng.uniform(-2, 3, shape), rng.uniform(-100, 100, shape)
        self._reward_factor = reward_factor
        self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)

    def _convert(self, observation: np.ndarray) -> np.ndarray:
        return ((observation + self._shifts) * self._scales).astype(np.float32)

    def reset(self, **kwargs: Any) -> Any:
        observation, info = self.env.reset(**kwargs)
        return self._convert(observation), info

    def step(self, action: int) -> Any:
        observation, reward, *rest = self.env.step(action)
        return self._convert(observation), float(reward) * self._reward_factor, *rest


def disguised(task: str, reward_factor: float = 0.0, **kwargs: Any) -> gym.Env:
    """A registered task as a flat Box under another id, so that no profile knows it. A factor changes its units."""
    env = gym.make(task, disable_env_checker=True, **kwargs)
    if isinstance(env.observation_space, spaces.Dict):
        env = gym.wrappers.FlattenObservation(gym.wrappers.FilterObservation(env, ["direction", "image"]))
    return OtherUnits(env, reward_factor) if reward_factor else env


for project in (Stock, TicTacToe, Battery, Seats, Jobs, Fishery, Nim):
    gym.register(f"{project.__name__}-v0", project)  # type: ignore[arg-type]
gym.register("Queues-v0", Queues, max_episode_steps=Queues.TICKS)  # type: ignore[arg-type]
gym.register("Machine-v0", Machine, max_episode_steps=Machine.WEEKS)  # type: ignore[arg-type]
gym.register("Courier-v0", Courier, max_episode_steps=100)  # type: ignore[arg-type]
gym.register("Disguised-v0", disguised)  # type: ignore[arg-type]
