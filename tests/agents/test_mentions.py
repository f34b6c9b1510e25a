from tests.support.node import on_request, reply


async def test_two_agents_hand_work_to_each_other(node):
    await node.add_agent(
        "Planner",
        on_request("build a shed", reply("@Builder follow the plan")),
        on_request("built", reply("All done.")),
    )
    await node.add_agent(
        "Builder", on_request("follow", {"write": "shed.txt", "text": "walls"}, reply("@Planner it is built"))
    )

    request = await node.ask("@Planner build a shed")

    assert await node.texts(thread=request) == [
        "@Planner build a shed",
        "@Builder follow the plan",
        "@Planner it is built",
        "All done.",
    ]
    assert [file.read_text() for file in node.services.home.workspaces.glob("*/shed.txt")] == ["walls"]
