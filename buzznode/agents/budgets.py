"""Each agent's daily allowance of turns and money, across all its lanes. A day is the local one."""

import time
from datetime import date, datetime, timedelta
from datetime import time as time_of_day

import msgspec

from buzznode.agents.activity import Activity
from buzznode.agents.registry import Agent
from buzznode.store.database import Database
from buzznode.store.settings import put_setting, read_setting
from buzznode.wording import plural


class Spending(msgspec.Struct):
    since: float
    turns: int
    usd: float  # of the turns whose cost is known


def _midnight(days_ahead: int) -> float:
    today = date.fromtimestamp(time.time())
    return datetime.combine(today + timedelta(days_ahead), time_of_day()).timestamp()


def next_midnight() -> float:
    return _midnight(1)


class Budgets:
    def __init__(self, db: Database, activity: Activity) -> None:
        self._db = db
        self._activity = activity
        self._renewed = read_setting(db, "budgets_renewed", dict[str, float]) or {}
        self._spending: dict[str, Spending] = {}

    def spending(self, agent: str) -> Spending:
        """Since midnight, or since the owner last said to continue. The runner adds to it as it goes."""
        # What is dated after today was done while the clock was wrong.
        end, renewed = next_midnight(), self._renewed.get(agent, 0)
        since = max(_midnight(0), renewed if renewed <= time.time() else 0)
        if agent not in self._spending or self._spending[agent].since != since:
            turns = [turn for turn in self._activity.turns(agent, since=since) if turn.started_at < end]
            self._spending[agent] = Spending(
                since, len(turns), sum(turn.usage.cost_usd or 0 for turn in turns)
            )
        return self._spending[agent]

    def exhausted(self, agent: Agent) -> str | None:
        """Why the agent may start no turn now, if so."""
        spent, config = self.spending(agent.pubkey), agent.config
        if spent.turns >= config.daily_turns:
            return f"{config.name} has used its daily budget of {plural(config.daily_turns, 'turn')}."
        if spent.usd >= config.daily_usd and spent.usd:
            return f"{config.name} has spent ${spent.usd:.2f} of its daily budget of ${config.daily_usd:.2f}."
        return None

    async def renew(self, agent: str) -> None:
        """Give it a whole allowance again, from now."""
        renewed = self._renewed = self._renewed | {agent: time.time()}
        await self._db.write(lambda db: put_setting(db, "budgets_renewed", renewed))
