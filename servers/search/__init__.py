"""Ranked search over a fixed library, a scenario's documents and the agent's notes."""

from typing import Any, Self

from pydantic import Field, model_validator

from ...harness import ToolError, tool
from ..fixture import Fixture, Item, Written, check_ids, find, listed, required, shown
from . import index

__all__ = ["Search"]


class Document(Item):
    title: str = ""
    text: str


class Note(Document, Written):
    """A document that a tool saved."""


class Search(Fixture):
    """BM25 search over the Python 3.11 language reference, the scenario's documents and saved notes."""

    documents: list[Document] = []
    notes: list[Note] = []
    library: bool = True
    """Whether the language reference is searched too."""
    results: int = Field(default=3, ge=1, le=50)
    """The most hits that a search returns."""
    snippets: bool = True
    """Whether a hit shows only the words around its match, and not the whole text."""

    @model_validator(mode="after")
    def _check_documents(self) -> Self:
        check_ids(self._own(), '"documents" and "notes"')
        for each in self._own():
            if each.id.casefold().startswith(index.PREFIX):
                raise ValueError(f'the id "{each.id}" starts with "{index.PREFIX}", which is kept for the library.')
        return self

    @tool(read_only=True)
    def search(self, query: str) -> list[dict[str, Any]]:
        """Search the documents and notes. Best match first."""
        own = [index.Entry(each.id, each.title, each.text) for each in self._own()]
        hits = index.search(required(query, "query"), own, self.results, library=self.library)
        return [
            {"id": entry.id, "title": entry.title} | ({"snippet": snippet} if self.snippets else {"text": entry.text})
            for entry, snippet in hits
        ]

    @tool(read_only=True)
    def read_document(self, document_id: str) -> dict[str, Any]:
        """Read a whole document or note."""
        wanted = document_id.strip()
        if self.library and (entry := index.passages().get(wanted.casefold())):
            return entry._asdict()
        if wanted.casefold().startswith(index.PREFIX):
            raise ToolError(f'There is no document "{document_id}". Use an id that search returned.')
        return shown(find(self._own(), wanted, "document"))

    @tool()
    def save_note(self, text: str, title: str = "") -> dict[str, Any]:
        """Save a note that later searches can find."""
        note = Note(id=self.new_id("n", self._own()), title=title, text=required(text, "text"))
        return self.add(self.notes, note, "saved")

    @tool(read_only=True)
    def list_notes(self) -> list[dict[str, Any]]:
        """List the saved notes."""
        return listed(self.notes)

    @tool()
    def delete_note(self, note_id: str) -> dict[str, Any]:
        """Delete a note."""
        return self.remove(self.notes, find(self.notes, note_id, "note"), "deleted")

    def _own(self) -> list[Document]:
        return [*self.documents, *self.notes]
