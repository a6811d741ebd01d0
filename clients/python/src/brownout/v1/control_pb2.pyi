import datetime

from brownout.v1 import event_pb2 as _event_pb2
from brownout.v1 import verdict_pb2 as _verdict_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_STATE_UNSPECIFIED: _ClassVar[RunState]
    RUN_STATE_ARMED: _ClassVar[RunState]
    RUN_STATE_CLEARED: _ClassVar[RunState]
    RUN_STATE_JUDGED: _ClassVar[RunState]
RUN_STATE_UNSPECIFIED: RunState
RUN_STATE_ARMED: RunState
RUN_STATE_CLEARED: RunState
RUN_STATE_JUDGED: RunState

class ApplyRequest(_message.Message):
    __slots__ = ("builtin", "text", "params", "seed", "targets", "ttl", "start_time", "job", "source", "caller_runs_steps")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class TargetsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    BUILTIN_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CALLER_RUNS_STEPS_FIELD_NUMBER: _ClassVar[int]
    builtin: str
    text: str
    params: _containers.ScalarMap[str, str]
    seed: int
    targets: _containers.ScalarMap[str, str]
    ttl: _duration_pb2.Duration
    start_time: _timestamp_pb2.Timestamp
    job: bool
    source: str
    caller_runs_steps: bool
    def __init__(self, builtin: _Optional[str] = ..., text: _Optional[str] = ..., params: _Optional[_Mapping[str, str]] = ..., seed: _Optional[int] = ..., targets: _Optional[_Mapping[str, str]] = ..., ttl: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., job: _Optional[bool] = ..., source: _Optional[str] = ..., caller_runs_steps: _Optional[bool] = ...) -> None: ...

class ApplyResponse(_message.Message):
    __slots__ = ("id", "cursor", "seed", "has_commands")
    ID_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    HAS_COMMANDS_FIELD_NUMBER: _ClassVar[int]
    id: int
    cursor: int
    seed: int
    has_commands: bool
    def __init__(self, id: _Optional[int] = ..., cursor: _Optional[int] = ..., seed: _Optional[int] = ..., has_commands: _Optional[bool] = ...) -> None: ...

class HoldRequest(_message.Message):
    __slots__ = ("apply",)
    APPLY_FIELD_NUMBER: _ClassVar[int]
    apply: ApplyRequest
    def __init__(self, apply: _Optional[_Union[ApplyRequest, _Mapping]] = ...) -> None: ...

class HoldResponse(_message.Message):
    __slots__ = ("applied",)
    APPLIED_FIELD_NUMBER: _ClassVar[int]
    applied: ApplyResponse
    def __init__(self, applied: _Optional[_Union[ApplyResponse, _Mapping]] = ...) -> None: ...

class ClearRequest(_message.Message):
    __slots__ = ("id", "all")
    ID_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    id: int
    all: bool
    def __init__(self, id: _Optional[int] = ..., all: _Optional[bool] = ...) -> None: ...

class ClearResponse(_message.Message):
    __slots__ = ("ids", "cursor")
    IDS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    cursor: int
    def __init__(self, ids: _Optional[_Iterable[int]] = ..., cursor: _Optional[int] = ...) -> None: ...

class AddTargetRequest(_message.Message):
    __slots__ = ("name", "protocol", "endpoints", "tls", "kubeconfig", "context")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    ENDPOINTS_FIELD_NUMBER: _ClassVar[int]
    TLS_FIELD_NUMBER: _ClassVar[int]
    KUBECONFIG_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    protocol: _event_pb2.Protocol
    endpoints: _containers.RepeatedCompositeFieldContainer[_event_pb2.Endpoint]
    tls: Tls
    kubeconfig: bytes
    context: str
    def __init__(self, name: _Optional[str] = ..., protocol: _Optional[_Union[_event_pb2.Protocol, str]] = ..., endpoints: _Optional[_Iterable[_Union[_event_pb2.Endpoint, _Mapping]]] = ..., tls: _Optional[_Union[Tls, _Mapping]] = ..., kubeconfig: _Optional[bytes] = ..., context: _Optional[str] = ...) -> None: ...

class Tls(_message.Message):
    __slots__ = ("cert", "key", "client_ca", "upstream_ca", "upstream_cert", "upstream_key", "upstream_name", "lend_to", "upstream_tls")
    CERT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    CLIENT_CA_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_CA_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_CERT_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_KEY_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_NAME_FIELD_NUMBER: _ClassVar[int]
    LEND_TO_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_TLS_FIELD_NUMBER: _ClassVar[int]
    cert: bytes
    key: bytes
    client_ca: bytes
    upstream_ca: bytes
    upstream_cert: bytes
    upstream_key: bytes
    upstream_name: str
    lend_to: _containers.RepeatedScalarFieldContainer[str]
    upstream_tls: bool
    def __init__(self, cert: _Optional[bytes] = ..., key: _Optional[bytes] = ..., client_ca: _Optional[bytes] = ..., upstream_ca: _Optional[bytes] = ..., upstream_cert: _Optional[bytes] = ..., upstream_key: _Optional[bytes] = ..., upstream_name: _Optional[str] = ..., lend_to: _Optional[_Iterable[str]] = ..., upstream_tls: _Optional[bool] = ...) -> None: ...

class AddTargetResponse(_message.Message):
    __slots__ = ("target", "kubeconfig")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    KUBECONFIG_FIELD_NUMBER: _ClassVar[int]
    target: _event_pb2.Target
    kubeconfig: bytes
    def __init__(self, target: _Optional[_Union[_event_pb2.Target, _Mapping]] = ..., kubeconfig: _Optional[bytes] = ...) -> None: ...

class RemoveTargetRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RemoveTargetResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: int
    def __init__(self, id: _Optional[int] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("targets", "runs", "cursor", "version")
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    targets: _containers.RepeatedCompositeFieldContainer[_event_pb2.Target]
    runs: _containers.RepeatedCompositeFieldContainer[RunStatus]
    cursor: int
    version: str
    def __init__(self, targets: _Optional[_Iterable[_Union[_event_pb2.Target, _Mapping]]] = ..., runs: _Optional[_Iterable[_Union[RunStatus, _Mapping]]] = ..., cursor: _Optional[int] = ..., version: _Optional[str] = ...) -> None: ...

class RunStatus(_message.Message):
    __slots__ = ("id", "profile", "seed", "state", "elapsed", "rules", "waiting_for", "due", "armed_time", "start_time")
    ID_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ELAPSED_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    ARMED_TIME_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    id: int
    profile: str
    seed: int
    state: RunState
    elapsed: _duration_pb2.Duration
    rules: _containers.RepeatedCompositeFieldContainer[RuleStatus]
    waiting_for: str
    due: _containers.RepeatedCompositeFieldContainer[_event_pb2.Task]
    armed_time: _timestamp_pb2.Timestamp
    start_time: _timestamp_pb2.Timestamp
    def __init__(self, id: _Optional[int] = ..., profile: _Optional[str] = ..., seed: _Optional[int] = ..., state: _Optional[_Union[RunState, str]] = ..., elapsed: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., rules: _Optional[_Iterable[_Union[RuleStatus, _Mapping]]] = ..., waiting_for: _Optional[str] = ..., due: _Optional[_Iterable[_Union[_event_pb2.Task, _Mapping]]] = ..., armed_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class RuleStatus(_message.Message):
    __slots__ = ("name", "target", "inject", "active", "hits")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    INJECT_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    name: str
    target: str
    inject: str
    active: bool
    hits: int
    def __init__(self, name: _Optional[str] = ..., target: _Optional[str] = ..., inject: _Optional[str] = ..., active: _Optional[bool] = ..., hits: _Optional[int] = ...) -> None: ...

class EventFilter(_message.Message):
    __slots__ = ("kinds", "target", "id", "rule", "match")
    KINDS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    MATCH_FIELD_NUMBER: _ClassVar[int]
    kinds: _containers.RepeatedScalarFieldContainer[_event_pb2.EventKind]
    target: str
    id: int
    rule: str
    match: Match
    def __init__(self, kinds: _Optional[_Iterable[_Union[_event_pb2.EventKind, str]]] = ..., target: _Optional[str] = ..., id: _Optional[int] = ..., rule: _Optional[str] = ..., match: _Optional[_Union[Match, _Mapping]] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("client", "upstream", "method", "path", "user_agent", "verb", "group", "resource", "subresource", "namespace", "name", "key", "type", "transport", "outcome", "code")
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
    KEY_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TRANSPORT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    client: _containers.RepeatedScalarFieldContainer[str]
    upstream: _containers.RepeatedScalarFieldContainer[str]
    method: _containers.RepeatedScalarFieldContainer[str]
    path: _containers.RepeatedScalarFieldContainer[str]
    user_agent: _containers.RepeatedScalarFieldContainer[str]
    verb: _containers.RepeatedScalarFieldContainer[str]
    group: _containers.RepeatedScalarFieldContainer[str]
    resource: _containers.RepeatedScalarFieldContainer[str]
    subresource: _containers.RepeatedScalarFieldContainer[str]
    namespace: _containers.RepeatedScalarFieldContainer[str]
    name: _containers.RepeatedScalarFieldContainer[str]
    key: _containers.RepeatedScalarFieldContainer[str]
    type: _containers.RepeatedScalarFieldContainer[str]
    transport: _containers.RepeatedScalarFieldContainer[str]
    outcome: _containers.RepeatedScalarFieldContainer[_event_pb2.Outcome]
    code: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, client: _Optional[_Iterable[str]] = ..., upstream: _Optional[_Iterable[str]] = ..., method: _Optional[_Iterable[str]] = ..., path: _Optional[_Iterable[str]] = ..., user_agent: _Optional[_Iterable[str]] = ..., verb: _Optional[_Iterable[str]] = ..., group: _Optional[_Iterable[str]] = ..., resource: _Optional[_Iterable[str]] = ..., subresource: _Optional[_Iterable[str]] = ..., namespace: _Optional[_Iterable[str]] = ..., name: _Optional[_Iterable[str]] = ..., key: _Optional[_Iterable[str]] = ..., type: _Optional[_Iterable[str]] = ..., transport: _Optional[_Iterable[str]] = ..., outcome: _Optional[_Iterable[_Union[_event_pb2.Outcome, str]]] = ..., code: _Optional[_Iterable[str]] = ...) -> None: ...

class EventsRequest(_message.Message):
    __slots__ = ("cursor", "filter", "follow", "with_json")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    WITH_JSON_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    filter: EventFilter
    follow: bool
    with_json: bool
    def __init__(self, cursor: _Optional[int] = ..., filter: _Optional[_Union[EventFilter, _Mapping]] = ..., follow: _Optional[bool] = ..., with_json: _Optional[bool] = ...) -> None: ...

class EventsResponse(_message.Message):
    __slots__ = ("event", "json")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    json: str
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., json: _Optional[str] = ...) -> None: ...

class AwaitRequest(_message.Message):
    __slots__ = ("cursor", "filter", "count", "timeout")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    filter: EventFilter
    count: int
    timeout: _duration_pb2.Duration
    def __init__(self, cursor: _Optional[int] = ..., filter: _Optional[_Union[EventFilter, _Mapping]] = ..., count: _Optional[int] = ..., timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class AwaitResponse(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    cursor: int
    def __init__(self, events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ..., cursor: _Optional[int] = ...) -> None: ...

class ReportSubjectRequest(_message.Message):
    __slots__ = ("id", "events")
    ID_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    id: int
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.SubjectEvent]
    def __init__(self, id: _Optional[int] = ..., events: _Optional[_Iterable[_Union[_event_pb2.SubjectEvent, _Mapping]]] = ...) -> None: ...

class ReportSubjectResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class VerifyRequest(_message.Message):
    __slots__ = ("id", "timeout", "settle", "caller_polls", "grace")
    ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    CALLER_POLLS_FIELD_NUMBER: _ClassVar[int]
    GRACE_FIELD_NUMBER: _ClassVar[int]
    id: int
    timeout: _duration_pb2.Duration
    settle: _duration_pb2.Duration
    caller_polls: bool
    grace: _duration_pb2.Duration
    def __init__(self, id: _Optional[int] = ..., timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., settle: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., caller_polls: _Optional[bool] = ..., grace: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class VerifyResponse(_message.Message):
    __slots__ = ("report", "text", "json")
    REPORT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    report: _verdict_pb2.RunReport
    text: str
    json: str
    def __init__(self, report: _Optional[_Union[_verdict_pb2.RunReport, _Mapping]] = ..., text: _Optional[str] = ..., json: _Optional[str] = ...) -> None: ...
