import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EventKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_KIND_UNSPECIFIED: _ClassVar[EventKind]
    EVENT_KIND_TARGET_ADDED: _ClassVar[EventKind]
    EVENT_KIND_TARGET_REMOVED: _ClassVar[EventKind]
    EVENT_KIND_UPSTREAM_DOWN: _ClassVar[EventKind]
    EVENT_KIND_UPSTREAM_UP: _ClassVar[EventKind]
    EVENT_KIND_ARMED: _ClassVar[EventKind]
    EVENT_KIND_STARTED: _ClassVar[EventKind]
    EVENT_KIND_FAULT_STARTED: _ClassVar[EventKind]
    EVENT_KIND_FAULT_SPENT: _ClassVar[EventKind]
    EVENT_KIND_FAULT_ENDED: _ClassVar[EventKind]
    EVENT_KIND_CLEARED: _ClassVar[EventKind]
    EVENT_KIND_ENDED: _ClassVar[EventKind]
    EVENT_KIND_REQUEST: _ClassVar[EventKind]
    EVENT_KIND_HIT: _ClassVar[EventKind]
    EVENT_KIND_RESPONSE: _ClassVar[EventKind]
    EVENT_KIND_CLOSED: _ClassVar[EventKind]
    EVENT_KIND_SUBJECT: _ClassVar[EventKind]
    EVENT_KIND_GAP: _ClassVar[EventKind]

class Protocol(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROTOCOL_UNSPECIFIED: _ClassVar[Protocol]
    PROTOCOL_TCP: _ClassVar[Protocol]
    PROTOCOL_HTTP: _ClassVar[Protocol]
    PROTOCOL_KUBERNETES: _ClassVar[Protocol]
    PROTOCOL_ETCD: _ClassVar[Protocol]
    PROTOCOL_DNS: _ClassVar[Protocol]
    PROTOCOL_GRPC: _ClassVar[Protocol]

class CallKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CALL_KIND_UNSPECIFIED: _ClassVar[CallKind]
    CALL_KIND_DIAL: _ClassVar[CallKind]
    CALL_KIND_CONNECTION: _ClassVar[CallKind]
    CALL_KIND_REQUEST: _ClassVar[CallKind]
    CALL_KIND_WATCH: _ClassVar[CallKind]
    CALL_KIND_QUERY: _ClassVar[CallKind]

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_OK: _ClassVar[Outcome]
    OUTCOME_FAILED: _ClassVar[Outcome]
    OUTCOME_INJECTED: _ClassVar[Outcome]
EVENT_KIND_UNSPECIFIED: EventKind
EVENT_KIND_TARGET_ADDED: EventKind
EVENT_KIND_TARGET_REMOVED: EventKind
EVENT_KIND_UPSTREAM_DOWN: EventKind
EVENT_KIND_UPSTREAM_UP: EventKind
EVENT_KIND_ARMED: EventKind
EVENT_KIND_STARTED: EventKind
EVENT_KIND_FAULT_STARTED: EventKind
EVENT_KIND_FAULT_SPENT: EventKind
EVENT_KIND_FAULT_ENDED: EventKind
EVENT_KIND_CLEARED: EventKind
EVENT_KIND_ENDED: EventKind
EVENT_KIND_REQUEST: EventKind
EVENT_KIND_HIT: EventKind
EVENT_KIND_RESPONSE: EventKind
EVENT_KIND_CLOSED: EventKind
EVENT_KIND_SUBJECT: EventKind
EVENT_KIND_GAP: EventKind
PROTOCOL_UNSPECIFIED: Protocol
PROTOCOL_TCP: Protocol
PROTOCOL_HTTP: Protocol
PROTOCOL_KUBERNETES: Protocol
PROTOCOL_ETCD: Protocol
PROTOCOL_DNS: Protocol
PROTOCOL_GRPC: Protocol
CALL_KIND_UNSPECIFIED: CallKind
CALL_KIND_DIAL: CallKind
CALL_KIND_CONNECTION: CallKind
CALL_KIND_REQUEST: CallKind
CALL_KIND_WATCH: CallKind
CALL_KIND_QUERY: CallKind
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_OK: Outcome
OUTCOME_FAILED: Outcome
OUTCOME_INJECTED: Outcome

class Event(_message.Message):
    __slots__ = ("cursor", "time", "kind", "summary", "target", "id", "rule", "call", "reply", "subject", "missed")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    time: _timestamp_pb2.Timestamp
    kind: EventKind
    summary: str
    target: str
    id: int
    rule: str
    call: Call
    reply: Reply
    subject: SubjectEvent
    missed: int
    def __init__(self, cursor: _Optional[int] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., kind: _Optional[_Union[EventKind, str]] = ..., summary: _Optional[str] = ..., target: _Optional[str] = ..., id: _Optional[int] = ..., rule: _Optional[str] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., reply: _Optional[_Union[Reply, _Mapping]] = ..., subject: _Optional[_Union[SubjectEvent, _Mapping]] = ..., missed: _Optional[int] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("name", "protocol", "endpoints")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    protocol: Protocol
    endpoints: _containers.RepeatedCompositeFieldContainer[Endpoint]
    def __init__(self, name: _Optional[str] = ..., protocol: _Optional[_Union[Protocol, str]] = ..., endpoints: _Optional[_Iterable[_Union[Endpoint, _Mapping]]] = ...) -> None: ...

class Endpoint(_message.Message):
    __slots__ = ("listen", "upstream")
    LISTEN_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_FIELD_NUMBER: _ClassVar[int]
    listen: str
    upstream: str
    def __init__(self, listen: _Optional[str] = ..., upstream: _Optional[str] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("flow", "kind", "client", "upstream", "method", "path", "user_agent", "verb", "group", "resource", "subresource", "namespace", "name", "keys", "type", "transport")
    FLOW_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    USER_AGENT_FIELD_NUMBER: _ClassVar[int]
    VERB_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SUBRESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_FIELD_NUMBER: _ClassVar[int]
    flow: int
    kind: CallKind
    client: str
    upstream: str
    method: str
    path: str
    user_agent: str
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    keys: _containers.RepeatedScalarFieldContainer[str]
    type: str
    transport: str
    def __init__(self, flow: _Optional[int] = ..., kind: _Optional[_Union[CallKind, str]] = ..., client: _Optional[str] = ..., upstream: _Optional[str] = ..., method: _Optional[str] = ..., path: _Optional[str] = ..., user_agent: _Optional[str] = ..., verb: _Optional[str] = ..., group: _Optional[str] = ..., resource: _Optional[str] = ..., subresource: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., keys: _Optional[_Iterable[str]] = ..., type: _Optional[str] = ..., transport: _Optional[str] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("outcome", "code", "detail", "retry_after")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_FIELD_NUMBER: _ClassVar[int]
    outcome: Outcome
    code: str
    detail: str
    retry_after: _duration_pb2.Duration
    def __init__(self, outcome: _Optional[_Union[Outcome, str]] = ..., code: _Optional[str] = ..., detail: _Optional[str] = ..., retry_after: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class SubjectEvent(_message.Message):
    __slots__ = ("started", "output", "stopping", "exited", "command", "work", "time")
    STARTED_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STOPPING_FIELD_NUMBER: _ClassVar[int]
    EXITED_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    started: SubjectStarted
    output: str
    stopping: bool
    exited: Exit
    command: CommandResult
    work: Work
    time: _timestamp_pb2.Timestamp
    def __init__(self, started: _Optional[_Union[SubjectStarted, _Mapping]] = ..., output: _Optional[str] = ..., stopping: _Optional[bool] = ..., exited: _Optional[_Union[Exit, _Mapping]] = ..., command: _Optional[_Union[CommandResult, _Mapping]] = ..., work: _Optional[_Union[Work, _Mapping]] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SubjectStarted(_message.Message):
    __slots__ = ("reports_output",)
    REPORTS_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    reports_output: bool
    def __init__(self, reports_output: _Optional[bool] = ...) -> None: ...

class Exit(_message.Message):
    __slots__ = ("code", "signal")
    CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    code: int
    signal: int
    def __init__(self, code: _Optional[int] = ..., signal: _Optional[int] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("step", "converges", "holds", "reconciles")
    STEP_FIELD_NUMBER: _ClassVar[int]
    CONVERGES_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    RECONCILES_FIELD_NUMBER: _ClassVar[int]
    step: int
    converges: int
    holds: int
    reconciles: int
    def __init__(self, step: _Optional[int] = ..., converges: _Optional[int] = ..., holds: _Optional[int] = ..., reconciles: _Optional[int] = ...) -> None: ...

class CommandResult(_message.Message):
    __slots__ = ("task", "exit", "output")
    TASK_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    task: Task
    exit: Exit
    output: str
    def __init__(self, task: _Optional[_Union[Task, _Mapping]] = ..., exit: _Optional[_Union[Exit, _Mapping]] = ..., output: _Optional[str] = ...) -> None: ...

class Work(_message.Message):
    __slots__ = ("expectation", "available", "given", "acted_on", "refused", "reacts_without_faults", "json", "name")
    EXPECTATION_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    GIVEN_FIELD_NUMBER: _ClassVar[int]
    ACTED_ON_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    REACTS_WITHOUT_FAULTS_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    expectation: int
    available: bool
    given: str
    acted_on: str
    refused: str
    reacts_without_faults: bool
    json: str
    name: str
    def __init__(self, expectation: _Optional[int] = ..., available: _Optional[bool] = ..., given: _Optional[str] = ..., acted_on: _Optional[str] = ..., refused: _Optional[str] = ..., reacts_without_faults: _Optional[bool] = ..., json: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
