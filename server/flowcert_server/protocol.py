"""Where pygls falls short of LSP 3.17: the life cycle, capabilities and cancelled commands."""

from collections.abc import Iterator
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol, lsp_method

from flowcert_language.errors import InputError
from flowcert_language.workers import WorkerCrashed
from flowcert_server.capabilities import adapted


class Protocol(LanguageServerProtocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._unanswered: dict[int | str, tuple[str, Any]] = {}

    @property
    def exit_status(self) -> int:
        return 0 if self._shutdown else 1

    def tell(self, message: str, kind: lsp.MessageType) -> None:
        # VS Code reads [label](address) in a message as a link, and a file's name is not one.
        params = lsp.ShowMessageParams(kind, message.replace("](", "] ("))
        self.notify(lsp.WINDOW_SHOW_MESSAGE, params)

    def structure_message(self, data: dict[str, Any]) -> Any:
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:  # Or else the client would wait for ever.
                refusal = self._refusal(data["method"]) or error.to_response_error()
                self._send_response(data["id"], error=refusal)
            raise

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        if method is None or not (refusal := self._refusal(method)):
            super().handle_message(message)
        elif hasattr(message, "id"):
            self._send_response(message.id, error=refusal)

    def _refusal(self, method: str) -> lsp.ResponseError | None:
        """Why a message is out of turn. Such a notification is dropped."""
        initialized = self._workspace is not None
        if method == lsp.EXIT:
            return None
        if self._shutdown:
            return lsp.ResponseError(lsp.ErrorCodes.InvalidRequest, "The server has shut down.")
        if method == lsp.INITIALIZE and initialized:
            return lsp.ResponseError(lsp.ErrorCodes.InvalidRequest, "`initialize` came twice.")
        if method != lsp.INITIALIZE and not initialized:
            return lsp.ResponseError(
                lsp.ErrorCodes.ServerNotInitialized, "Send `initialize` first."
            )
        return None

    def _handle_request(self, msg_id: int | str, method_name: str, params: Any) -> None:
        self._unanswered[msg_id] = method_name, params
        super()._handle_request(msg_id, method_name, params)

    def _send_response(
        self, msg_id: int | str, result: Any = None, error: lsp.ResponseError | None = None
    ) -> None:
        if (request := self._unanswered.pop(msg_id, None)) and not error:
            result = adapted(self.client_capabilities, *request, result)
        super()._send_response(msg_id, result, error)

    def _execute_handler(self, msg_id: Any, *arguments: Any, **options: Any) -> None:
        # pygls keeps the finished future of every notification, so each edit would leak one.
        super()._execute_handler(msg_id, *arguments, **options)
        if future := self._request_futures.get(msg_id):
            future.add_done_callback(lambda _: self._request_futures.pop(msg_id, None))

    @lsp_method(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(
        self, params: lsp.DidChangeTextDocumentParams
    ) -> Iterator[Any]:
        # The server applies changes itself, since pygls ends a line at a form feed too.
        yield self.fm.features[lsp.TEXT_DOCUMENT_DID_CHANGE], (params,), None

    @lsp_method(lsp.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(  # type: ignore[override]
        self, params: lsp.ExecuteCommandParams
    ) -> Any:
        # pygls answers "cancelled" and lets a command run on. Awaited here, it really stops.
        command, arguments, options = next(super().lsp_workspace__execute_command(params))
        try:
            return await command(*arguments, **options)
        except (InputError, WorkerCrashed) as error:
            self.tell(str(error), lsp.MessageType.Error)
            return None
