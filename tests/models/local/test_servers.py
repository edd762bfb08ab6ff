"""What reread assumes of llama.cpp on other systems, and in router mode."""

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from reread.errors import InputError
from reread.models.connect import open_model
from reread.models.local import engine
from reread.models.options import ModelOptions
from tests.server.serving import listening


async def test_a_missing_windows_runtime_is_named(tmp_path, monkeypatch):
    child = tmp_path / "child.py"
    child.write_text("raise ImportError('DLL load failed while importing xllamacpp')")
    monkeypatch.setattr(engine, "_CHILD", child)
    with pytest.raises(InputError, match=r"Visual C\+\+ runtime"):
        async with engine.start_engine(engine.EngineConfig("m.gguf", "m", 512, 1, 512, 1)):
            pass


async def test_a_router_is_asked_for_the_named_models_window():
    def properties(request):
        window = 8192 if dict(request.query_params) == {"key": "k", "model": "a/b:Q4"} else 0
        return JSONResponse({"default_generation_settings": {"n_ctx": window}})

    with listening(Starlette(routes=[Route("/props", properties)])) as router:
        async with open_model("llamacpp:a/b:Q4", ModelOptions((f"{router.root}/v1?key=k",))) as model:
            assert model.profile.window == 8192
