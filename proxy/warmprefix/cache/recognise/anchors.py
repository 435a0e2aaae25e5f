"""The marks that a request leaves, by which the next one in its conversation finds it."""

import msgspec
from xxhash import xxh3_64_digest

from warmprefix.cache.keys import CONVERSATION_TTL_S, Keys, Kind, Write
from warmprefix.cache.recognise import transcript
from warmprefix.cache.recognise.turn import Turn
from warmprefix.prompt.model import MAX_OUTLINED_SYSTEM, Prompt
from warmprefix.prompt.openings import gist_of

# A predecessor nearly always ends just before the last reply. The two places before that cover
# requests that failed or went around the proxy.
_REPLIES_SEARCHED = 3
# A client may stage exchanges of its own behind the reply, such as "I updated the files." "Ok."
_QUESTIONS_SEARCHED = 5
# Strangers' histories can be the same up to this many replies.
_COMMON_REPLIES = 1
# A call and its result, with the reply and the question that may follow them.
_IDLESS_MESSAGES = 4
_ASKING = ("user", "tool")


class Probe(msgspec.Struct, frozen=True, gc=False):
    key: bytes
    kind: Kind
    # The element at which the anchored request would have ended.
    position: int


class Anchors:
    """Anchors follow the history and leave the head out, apart from the exact one."""

    def __init__(self, prompt: Prompt, keys: Keys, scope: str, kind_of_app: str) -> None:
        self._prompt, self._keys, self._scope, self._app = prompt, keys, scope, kind_of_app
        self._seed = keys.salt(scope, prompt.grammar.dialect)
        # Questions are looked up within an application, since a call for a title quotes them too.
        self._asker = self._digest(kind_of_app.encode())
        elements = prompt.elements
        self.start, self.end = prompt.head_end, len(elements)
        # A reply that the client began for the model comes back completed, so it is left out.
        while self.end > self.start + 1 and elements[self.end - 1].role == "assistant":
            self.end -= 1
        columns = prompt.columns
        self._spelled, self._cores = columns.spelled, columns.cores
        self._previous_response = str(prompt.held.response or "")
        self._settings = b"".join(
            (prompt.model.encode(), self._previous_response.encode(), *prompt.settings.values())
        )
        self.tip = self._exact(self.end)
        self._first_user = self.start
        while self._first_user < self.end and elements[self._first_user].role not in _ASKING:
            self._first_user += 1
        # Where each of the latest replies starts, newest first.
        self._latest = self._find_replies()
        self.replies = self._latest[:_REPLIES_SEARCHED]
        self._first_reply = 0
        for index in range(self._first_user, self.end) if self.replies else ():
            if elements[index].role == "assistant":
                self._first_reply = index
                break
        self._thread = self._history(self._first_reply + 1) if self._first_reply else b""
        self._links = [] if self.replies else transcript.links(prompt)

    @property
    def has_client_id(self) -> bool:
        return bool(self._scope)

    def probes(self) -> list[Probe]:
        """What to look up, the best evidence first."""
        if self._prompt.continues_upstream:
            response = self._keys.digest(self._previous_response)
            wanted = [(Kind.RESPONSE_ANCHOR, response, self.start)]
        else:
            wanted = self._in_history()
        if self._scope:
            wanted.append((Kind.CLIENT_ANCHOR, self._client(), self.start))
        prefix = self._keys.prefix
        return [Probe(prefix + kind + it, kind, place) for kind, it, place in wanted if it]

    def _in_history(self) -> list[tuple[Kind, bytes, int]]:
        """An empty digest stands for an anchor that this history does not have."""
        wanted = [(Kind.EXACT_ANCHOR, self.tip, self.end)]
        for rank, position in enumerate(self.replies):
            wanted.append((Kind.EXACT_ANCHOR, self._exact(position), position))
            if rank == 0 and (digest := self._masked(position, len(self.replies) - 1)):
                wanted.append((Kind.HISTORY_ANCHOR, digest, position))
            wanted.append((Kind.HISTORY_ANCHOR, self._history(position), position))
            # The last reply may be a staged one, which all of an application's users share.
            last, reply = self._messages(position) if rank < 2 else (b"", b"")
            wanted.append((Kind.MESSAGE_ANCHOR, last, position))
            wanted += self._asked(position)
            wanted.append((Kind.MESSAGE_ANCHOR, reply, position))
            if rank == 0:
                wanted.append((Kind.MESSAGE_ANCHOR, self._idless(position), position))
        for position in self._latest[_REPLIES_SEARCHED:]:
            wanted += self._asked(position)
        for link in reversed(self._links[:-1]):
            wanted.append((Kind.TRANSCRIPT_ANCHOR, self._digest(link), self.start))
        # After a long jump, the conversation is still known by how it began.
        if self._thread and (first := self._first_reply) not in self.replies:
            wanted.append((Kind.THREAD_ANCHOR, self._thread, first))
            wanted.append((Kind.EXACT_ANCHOR, self._exact(first), first))
        return wanted

    def writes(self, turn: bytes, *, is_side_call: bool) -> list[Write]:
        prefix = self._keys.prefix
        keys = [prefix + Kind.EXACT_ANCHOR + self.tip]
        if not self._prompt.continues_upstream:
            keys.append(prefix + Kind.HISTORY_ANCHOR + self._history(self.end))
            if digest := self._masked(self.end, len(self.replies)):
                keys.append(prefix + Kind.HISTORY_ANCHOR + digest)
            # A side call borrows another conversation's messages, and must not claim them.
            keys += [] if is_side_call else [prefix + each for each in self._claims()]
            if self._thread:
                keys.append(prefix + Kind.THREAD_ANCHOR + self._thread)
        if self._scope:
            keys.append(prefix + Kind.CLIENT_ANCHOR + self._client())
        return [Write(key, turn, CONVERSATION_TTL_S) for key in keys]

    def place(self, turn: Turn) -> Probe | None:
        """Where a thread's latest request would end in this one, and how sure that is."""
        position = self.start + turn.length
        if position >= self.end or self._prompt.elements[position].role != "assistant":
            return None
        kind = Kind.EXACT_ANCHOR if self._exact(position) == turn.tip else Kind.MESSAGE_ANCHOR
        return Probe(self._keys.of(Kind.THREAD_ANCHOR, self._thread), kind, position)

    def response_key(self, response_id: str) -> bytes:
        return self._keys.named(Kind.RESPONSE_ANCHOR, response_id)

    def _claims(self) -> list[bytes]:
        messages = filter(None, [*self._messages(self.end), self._idless(self.end)])
        claims = [Kind.MESSAGE_ANCHOR + digest for digest in messages]
        # The question may have a note behind it.
        for element in reversed(self._prompt.elements[max(self.start, self.end - 2) : self.end]):
            if element.role in ("assistant", "tool"):
                break
            claims += [Kind.QUESTION_ANCHOR + self._asker + x for x in element.segment.questions]
        return claims + [Kind.TRANSCRIPT_ANCHOR + self._digest(link) for link in self._links[-1:]]

    def _digest(self, data: bytes) -> bytes:
        return xxh3_64_digest(data, self._seed)

    def _asked(self, position: int) -> list[tuple[Kind, bytes, int]]:
        """A question that came back is bare, so one phrase will do unless it is all there is."""
        questions = self._prompt.elements[position - 1].segment.questions
        if not questions:
            return []
        if position != self._first_reply:
            return [(Kind.QUESTION_ANCHOR, self._asker + questions[0], position)]
        return [(Kind.QUESTION_ANCHOR, self._asker + each, position) for each in questions]

    def _idless(self, position: int) -> bytes:
        """The last messages, if any has a call's id, which a client may mint anew each time."""
        last = self._prompt.elements[max(self.start, position - _IDLESS_MESSAGES) : position]
        digests = [element.segment.idless or element.core for element in last]
        has_ids = digests != self._cores[position - len(last) : position]
        return self._digest(b"".join(digests)) if has_ids else b""

    def _client(self) -> bytes:
        return self._keys.digest(self._scope, "" if self._prompt.continues_upstream else self._app)

    def _exact(self, position: int) -> bytes:
        return xxh3_64_digest(self._settings + self._spelled[: 8 * position], self._seed)

    def _history(self, position: int) -> bytes:
        history = b"".join(self._cores[self.start : position])
        return xxh3_64_digest(self._app.encode() + history, self._seed)

    def _masked(self, position: int, replies: int) -> bytes | None:
        """A young history with its system text, apart from that text's times and ids.

        Under a clock the exact anchor never matches, and "Hi" alone does not say whose it was.
        """
        if replies > _COMMON_REPLIES:
            return None
        prompt, shapes, lines = self._prompt, b"", b""
        for index in range(prompt.tools_end, self.start)[:MAX_OUTLINED_SYSTEM]:
            if index not in prompt.outlined:
                shapes += prompt.elements[index].digest
                lines += prompt.elements[index].digest
            elif outline := prompt.outline(index):
                shapes += outline.shapes
                lines += outline.lines
        if shapes == lines:
            return None
        return xxh3_64_digest(self._history(position) + shapes, self._seed)

    def _messages(self, position: int) -> tuple[bytes, bytes]:
        """The last message, and the last reply or else the first question's gist, if there is one.

        Either can be edited later, or be as common as "yes", but seldom both.
        """
        elements, cores, seed = self._prompt.elements, self._cores, self._seed
        last = xxh3_64_digest(cores[position - 1], seed) if position > self.start else b""
        earlier = range(position - 1, self._first_user - 1, -1)
        for index in earlier:
            if elements[index].role == "assistant" and cores[index]:
                return last, xxh3_64_digest(cores[index], seed)
        for index in earlier[:3]:
            if gist := gist_of(self._prompt, index):
                return last, xxh3_64_digest(gist, seed)
        return last, b""

    def _find_replies(self) -> list[int]:
        elements, replies = self._prompt.elements, []
        for index in range(self.end - 1, self._first_user, -1):
            if elements[index].role == "assistant" and elements[index - 1].role != "assistant":
                replies.append(index)
                if len(replies) == _QUESTIONS_SEARCHED:
                    break
        return replies
