"""Answers the Language Server Protocol from the checker, completion, help and formatters."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.text import printable
from kimbal_dsl.core.version import VERSION
from kimbal_dsl.language.cards.completion import card_hover_help, complete_card
from kimbal_dsl.language.cards.formatter import format_card
from kimbal_dsl.language.completion import (
    MAX_ANALYZED_LENGTH,
    CompletionScope,
    analyze_words,
    complete,
    hover_help,
)
from kimbal_dsl.language.diagnostics import Diagnostic
from kimbal_dsl.language.formatter import format_source
from kimbal_dsl.language.syntax_tree import Span
from kimbal_dsl.lsp.checking import BackgroundChecker
from kimbal_dsl.lsp.document import Document
from kimbal_dsl.views.help import topic_markdown

# An editor marks no more faults than this in one document.
_MAX_DIAGNOSTICS = 200
_START = types.Range(types.Position(0, 0), types.Position(0, 1))


class KimbalServer(LanguageServer):
    """`documents` holds the latest version of each open one, and `scopes` the names from its last check."""

    def __init__(self) -> None:
        super().__init__("kimbal", VERSION, types.TextDocumentSyncKind.Full)
        self.documents: dict[str, Document] = {}
        self.scopes: dict[str, CompletionScope] = {}
        self.checker: BackgroundChecker

    def publish(self, uri: str, faults: Sequence[Diagnostic]) -> None:
        document, diagnostics = self.documents.get(uri), []
        for fault in faults[:_MAX_DIAGNOSTICS]:
            place = document.range(fault.span) if document and fault.span else _START
            message = printable(f"{fault.reason}\nfix: {fault.fix}" if fault.fix else fault.reason)
            diagnostics.append(
                types.Diagnostic(place, message, types.DiagnosticSeverity.Error, source="kimbal")
            )
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))

    def take_check(self, document: Document, faults: Sequence[Diagnostic], scope: CompletionScope) -> None:
        """Keep a check's names, and show its faults unless the text has changed since."""
        if document.uri in self.documents:
            self.scopes[document.uri] = scope
        if self.documents.get(document.uri) is document:
            self.publish(document.uri, faults)


def create_server() -> KimbalServer:
    server = KimbalServer()
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_check)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_check)
    # A save is checked again, since the data may have changed.
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(_check)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_close)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(['"', "(", "=", "["]))(_complete)
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(_format)
    return server


# pygls hands the server to a handler whose first parameter is named `ls`.


def _initialize(ls: KimbalServer, _: types.InitializeParams) -> None:
    loop = asyncio.get_running_loop()

    def report(document: Document, faults: Sequence[Diagnostic], scope: CompletionScope) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(ls.take_check, document, faults, scope)

    ls.checker = BackgroundChecker(report)


def _check(ls: KimbalServer, params: types.DidOpenTextDocumentParams) -> None:
    uri = params.text_document.uri
    try:
        ls.documents[uri] = Document.of(ls.workspace.get_text_document(uri))
    except KimbalError as error:
        ls.documents.pop(uri, None)
        ls.publish(uri, [Diagnostic(None, error.cause, error.fix)])
    else:
        ls.checker.submit(ls.documents[uri])


def _close(ls: KimbalServer, params: types.DidCloseTextDocumentParams) -> None:
    uri = params.text_document.uri
    ls.documents.pop(uri, None)
    ls.scopes.pop(uri, None)
    ls.checker.forget(uri)
    ls.publish(uri, [])


def _hover(ls: KimbalServer, params: types.HoverParams) -> types.Hover | None:
    if not (document := ls.documents.get(params.text_document.uri)):
        return None
    text, offset = document.source.text, document.offset(params.position)
    if document.is_card:
        topic = card_hover_help(text, offset)
    else:
        words = analyze_words(text[:MAX_ANALYZED_LENGTH])
        topic = hover_help([word for word in words if offset <= word.span.end], offset)
    return (
        types.Hover(types.MarkupContent(types.MarkupKind.Markdown, topic_markdown(topic))) if topic else None
    )


def _complete(ls: KimbalServer, params: types.CompletionParams) -> list[types.CompletionItem]:
    document = ls.documents.get(params.text_document.uri)
    if not document or len(text := document.source.text) > MAX_ANALYZED_LENGTH:
        return []
    offset, scope = document.offset(params.position), ls.scopes.get(document.uri, CompletionScope())
    completions = complete_card(text, offset) if document.is_card else complete(text, offset, scope)
    return [
        types.CompletionItem(
            completion.text,
            detail=completion.description,
            sort_text=f"{rank:06}",
            text_edit=types.TextEdit(document.range(completion.span), completion.text),
        )
        for rank, completion in enumerate(completions)
    ]


def _format(ls: KimbalServer, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    """No edit for a text that does not parse: its faults are marked already."""
    if not (document := ls.documents.get(params.text_document.uri)):
        return []
    text = formatted = document.source.text
    with suppress(KimbalError):
        formatted = (format_card if document.is_card else format_source)(document.source)
    return [] if formatted == text else [types.TextEdit(document.range(Span(0, len(text))), formatted)]
