"""Each agent type's own record of its model requests, subagents included. Reading changes nothing."""
