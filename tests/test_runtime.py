"""What a runtime keeps from its settings."""

from controller.process import reload
from controller.process.runtime import open_runtime
from controller.settings import Settings


async def test_a_secret_of_reloaded_settings_is_redacted_at_once(tmp_path):
    async with open_runtime(Settings(data_dir=tmp_path)) as runtime:
        assert runtime.redact("got Xq7-first-Value9") == "got Xq7-first-Value9"
        await reload.apply(
            runtime, Settings(data_dir=tmp_path, policy={"setup": "tool --token Xq7-first-Value9"})
        )
        assert runtime.redact("got Xq7-first-Value9") == "got [redacted]"
