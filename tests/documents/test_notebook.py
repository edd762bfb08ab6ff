import json

from tests.documents.samples import places, read


def test_cells_and_their_text_output_are_read_without_base64(tmp_path):
    outputs = [
        {"output_type": "stream", "text": ["loss ", "0.25\n"]},
        {"output_type": "display_data", "data": {"image/png": "QUJD" * 99, "text/plain": "<Figure>"}},
        {"output_type": "execute_result", "data": {"text/plain": "<x.HTML object>", "text/html": "<b>é</b>"}},
        {"output_type": "error", "traceback": ["\x1b[31mKeyError\x1b[0m: 'a'"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": f"![plot](data:image/png;base64,{'QUJD' * 99})"},
        {"cell_type": "code", "source": ["x = 1\n", "train()"], "outputs": outputs},
    ]
    data = json.dumps({"cells": cells}).encode()
    text, [warning] = read(tmp_path, "a.ipynb", data)
    assert text == (
        "[Cell 1, markdown]\n![plot](data:image/png;base64,...)\n\n[Cell 2, code]\nx = 1\ntrain()\n\n"
        "[Output of cell 2]\nloss 0.25\n[An image, which was not read]\né\nKeyError: 'a'\n"
    )
    assert "cells 1-2 have images" in warning
    assert places(data, "a.ipynb", "train", "loss") == ["a.ipynb, cell 2, line 2", "a.ipynb, cell 2, output"]
