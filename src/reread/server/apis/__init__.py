"""The APIs that clients speak. Each one is an adapter over the same request handler."""

from reread.server.apis import chat, messages, responses

APIS = (chat.API, messages.API, responses.API)
