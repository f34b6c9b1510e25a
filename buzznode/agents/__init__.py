"""Identities, wakes, lanes, prompts, approvals, budgets and memory."""
