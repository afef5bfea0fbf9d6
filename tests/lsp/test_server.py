"""Drives `kimbal lsp` through pygls's client, over its pipes."""

import asyncio
import random
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from scripts.make_textmate import grammars

CARD = "outcome ill: no, yes\npredict yes from 2\ncolumn age\n < 65 0\n >= 65 +2\n"


class Editor:
    """One document at a time. A `▌` in its text is the cursor."""

    def __init__(self, folder):
        self.folder, self.loop, self.client = folder, asyncio.new_event_loop(), LanguageClient("test", "1")
        self.published, self.complaints = asyncio.Queue(), []
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda p: self.published.put_nowait(p))
        self.client.feature(types.WINDOW_SHOW_MESSAGE)(lambda p: self.complaints.append(p.message))
        self.wait(self.client.start_io(sys.executable, "-m", "kimbal_dsl", "lsp"))
        self.wait(self.client.initialize_async(types.InitializeParams(types.ClientCapabilities())))
        self.client.initialized(types.InitializedParams())
        self.opened = set()

    def wait(self, coroutine):
        return self.loop.run_until_complete(asyncio.wait_for(coroutine, 120))

    def type(self, text, name="study.kim"):
        """The faults in the text."""
        uri, lines = (self.folder / name).as_uri(), text.partition("▌")[0].split("\n")
        self.document, text = types.TextDocumentIdentifier(uri), text.replace("▌", "")
        self.cursor = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        if uri in self.opened:
            change = types.TextDocumentContentChangeWholeDocument(text)
            versioned = types.VersionedTextDocumentIdentifier(2, uri)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))
        else:
            item = types.TextDocumentItem(uri, "kimbal", 1, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.opened.add(uri)
        return self.wait(self.published.get()).diagnostics

    def hover(self):
        found = self.wait(
            self.client.text_document_hover_async(types.HoverParams(self.document, self.cursor))
        )
        return found and found.contents.value

    def complete(self):
        params = types.CompletionParams(self.document, self.cursor)
        return [item.label for item in self.wait(self.client.text_document_completion_async(params))]

    def format(self):
        params = types.DocumentFormattingParams(self.document, types.FormattingOptions(2, True))
        return [edit.new_text for edit in self.wait(self.client.text_document_formatting_async(params))]

    def quit(self):
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editor")
    rows = "".join(f"{i % 7},{i % 5},{'yes' if i % 4 else 'no'}\n" for i in range(60))
    (folder / "clinic.csv").write_text(f"dose,body mass,ill\n{rows}")
    editor = Editor(folder)
    yield editor
    editor.quit()
    assert editor.complaints == []


def test_a_fault_is_marked_in_the_editors_units_and_cleared_when_mended(editor):
    [fault] = editor.type('# 😀\x0c\u2028\r\ndata "clinic.csv"(missing="😀") | fit tre')
    assert (fault.range.start, fault.range.end) == (types.Position(1, 38), types.Position(1, 41))
    assert "fix: did you mean `tree`" in fault.message
    assert not editor.type('data "clinic.csv" | fit tree')


def test_columns_come_from_the_file_beside_the_spec(editor):
    [fault] = editor.type('data "clinic.csv"(missing="😀") | mine scorecard(rising=[d▌])')
    assert "`d`" in fault.message
    assert editor.complete() == ["dose"]
    editor.type('data "clinic.csv" | where ▌')
    assert "`body mass`" in editor.complete()


def test_hover_explains_a_word_and_not_a_comment(editor):
    editor.type("resample sm▌ote(k=3) | fit tree")
    assert editor.hover().startswith("#### resample smote")
    editor.type("fit tree  # a comm▌ent")
    assert editor.hover() is None


def test_formatting_is_that_of_fmt_and_leaves_a_broken_text_alone(editor, kimbal):
    editor.type(text := "fit   tree|eval auc,gmean")
    assert editor.format() == [kimbal("fmt", "-e", text).out]
    editor.type("fit tree(")
    assert editor.format() == []


def test_a_card_is_checked_explained_completed_and_formatted(editor):
    assert not editor.type(CARD.replace("column", "col▌umn"), "risk.card")
    assert "Starts a block" in editor.hover()
    assert "  < 65    0\n" in editor.format()[0]
    [fault] = editor.type(CARD.replace(">= 65", ">= 70"), "risk.card")
    assert fault.range.start.line == 4
    editor.type(CARD + "rule a▌", "risk.card")
    assert editor.complete() == ["age"]


def test_a_spec_cannot_read_the_servers_own_pipe(editor):
    assert editor.type('data "/dev/stdin" | fit tree')
    assert not editor.type("fit tree")


def test_a_text_past_the_limit_is_named_as_such(editor):
    [fault] = editor.type("x" * 1_000_001 + "▌")
    assert "longer than" in fault.message
    assert editor.hover() is None


@pytest.mark.parametrize("name", ["random.kim", "random.card"])
def test_any_text_gets_an_answer(editor, name):
    spec = 'let a = mine car ( minsup = 1% ) data iris "clinic.csv" | where derive eval tune [ ] , # try'
    pieces = [*spec.split(), *CARD.split(), *"\n\n\n\r\0\"'`\\😀≥\u2028", "(" * 3000, "1e999", "rule"]
    rng = random.Random(0)
    for _ in range(60):
        words = rng.choices(pieces, k=rng.randrange(25))
        words.insert(rng.randrange(len(words) + 1), "▌")
        faults = editor.type(rng.choice(["", " "]).join(words), name)
        assert not any("unexpectedly" in fault.message for fault in faults), words
        editor.hover(), editor.complete(), editor.format()


def test_the_textmate_grammars_follow_the_lark_grammars():
    for path, text in grammars().items():
        assert path.read_text() == text, "run scripts/make_textmate.py"
