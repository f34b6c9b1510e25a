"""The agent runner. A mention passes through these modules, in this order:

- `admission` follows the log, and `mentions` makes a `Wake` of what is addressed to an agent.
- `lanes` starts it once `eligibility`, `hops` and `budgets` allow.
- `turn` runs it in a `conversation`, on a prompt from `briefing`. `policy` and `approvals` check its acts.
- `outcomes` settles it. `decisions` and `controls` are the owner's hand on all of this.

`runtime` holds the stores that they share, and `runner` is what higher layers are given.
"""
