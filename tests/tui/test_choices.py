import asyncio

from textual.app import App

from console.tui.widgets.field_row import Choices


async def test_a_list_can_be_removed_at_any_moment_of_its_mounting():
    app = App()
    async with app.run_test():
        for turns in range(8):
            app.mount(choices := Choices([("one", "one")], allow_blank=False))
            for _ in range(turns):
                await asyncio.sleep(0)
            await choices.remove()
        await app.mount(kept := Choices([("one", "one")], allow_blank=False))
        assert (list(app.query(Choices)), kept.value) == ([kept], "one")
