"""Draw the README's picture of an answer's page. Run `python -m docs.picture`, with Chromium on the PATH."""

import io
import shutil
from pathlib import Path

from markdown_it import MarkdownIt
from PIL import Image
from playwright.sync_api import sync_playwright

import reread
from tests.provider import Provider

DOCS = Path(__file__).parent
QUESTION = "Why did the old keeper leave?"
ANSWER = 'After a gale of 9 days, he found that "the stairs had become hard" on his knees [#6]. He was 74.'


def main() -> None:
    with sync_playwright() as playwright, Provider() as provider:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1040, "height": 520}, device_scale_factor=1.5)
        page.set_content(MarkdownIt().render((DOCS.parent / "examples/lighthouse.md").read_text("utf-8")))
        pdf = io.BytesIO(page.pdf(format="A4", margin=dict.fromkeys(("top", "left", "right"), "2cm")))
        pdf.name, provider.script = "lighthouse.pdf", ANSWER
        page.set_content(reread.ask(QUESTION, files=pdf, cite=True, **provider.settings()).to_html())
        picture = Image.open(io.BytesIO(page.locator(".turn").screenshot())).convert("RGB")
        picture.save(DOCS / "answer.webp", quality=80)


if __name__ == "__main__":
    main()
