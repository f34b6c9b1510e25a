from buzznode.agents.drafts import Draft, Drafts


async def test_a_draft_that_changes_the_type_drops_the_api_key_as_retyping_does(node):
    runner, drafts = node.runner, Drafts(node.runner)
    agent = await runner.agents.edit((await node.add_agent("Echo")).pubkey, {}, api_key="made-up")

    async def accept(**changes):
        draft = Draft(by=agent.pubkey, community=node.community.id, agent=agent.pubkey, **changes)
        await drafts.accept(await drafts.submit(draft), drafts.review(draft).digest, {})
        return runner.agents.api_key(agent)

    assert [await accept(instructions="Keep bees."), await accept(type="local")] == ["made-up", None]
