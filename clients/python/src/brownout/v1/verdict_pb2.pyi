import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_UNSPECIFIED: _ClassVar[Verdict]
    VERDICT_PASS: _ClassVar[Verdict]
    VERDICT_FAIL: _ClassVar[Verdict]
    VERDICT_INCONCLUSIVE: _ClassVar[Verdict]

class JudgedOn(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JUDGED_ON_UNSPECIFIED: _ClassVar[JudgedOn]
    JUDGED_ON_WORK: _ClassVar[JudgedOn]
    JUDGED_ON_TRAFFIC: _ClassVar[JudgedOn]
VERDICT_UNSPECIFIED: Verdict
VERDICT_PASS: Verdict
VERDICT_FAIL: Verdict
VERDICT_INCONCLUSIVE: Verdict
JUDGED_ON_UNSPECIFIED: JudgedOn
JUDGED_ON_WORK: JudgedOn
JUDGED_ON_TRAFFIC: JudgedOn

class RunReport(_message.Message):
    __slots__ = ("profile", "seed", "verdict", "summary", "duration", "faults", "expectations", "notes", "judged_on")
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    FAULTS_FIELD_NUMBER: _ClassVar[int]
    EXPECTATIONS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    JUDGED_ON_FIELD_NUMBER: _ClassVar[int]
    profile: str
    seed: int
    verdict: Verdict
    summary: str
    duration: _duration_pb2.Duration
    faults: _containers.RepeatedCompositeFieldContainer[FaultReport]
    expectations: _containers.RepeatedCompositeFieldContainer[ExpectationReport]
    notes: _containers.RepeatedScalarFieldContainer[str]
    judged_on: JudgedOn
    def __init__(self, profile: _Optional[str] = ..., seed: _Optional[int] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., summary: _Optional[str] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., faults: _Optional[_Iterable[_Union[FaultReport, _Mapping]]] = ..., expectations: _Optional[_Iterable[_Union[ExpectationReport, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ..., judged_on: _Optional[_Union[JudgedOn, str]] = ...) -> None: ...

class FaultReport(_message.Message):
    __slots__ = ("name", "target", "inject", "hits", "nearest_traffic")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    INJECT_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    NEAREST_TRAFFIC_FIELD_NUMBER: _ClassVar[int]
    name: str
    target: str
    inject: str
    hits: int
    nearest_traffic: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., target: _Optional[str] = ..., inject: _Optional[str] = ..., hits: _Optional[int] = ..., nearest_traffic: _Optional[_Iterable[str]] = ...) -> None: ...

class ExpectationReport(_message.Message):
    __slots__ = ("name", "verdict", "detail", "evidence", "hint")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    HINT_FIELD_NUMBER: _ClassVar[int]
    name: str
    verdict: Verdict
    detail: str
    evidence: Evidence
    hint: str
    def __init__(self, name: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., detail: _Optional[str] = ..., evidence: _Optional[_Union[Evidence, _Mapping]] = ..., hint: _Optional[str] = ...) -> None: ...

class Evidence(_message.Message):
    __slots__ = ("at", "active_faults", "ended_faults", "last_requests", "last_words")
    AT_FIELD_NUMBER: _ClassVar[int]
    ACTIVE_FAULTS_FIELD_NUMBER: _ClassVar[int]
    ENDED_FAULTS_FIELD_NUMBER: _ClassVar[int]
    LAST_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    LAST_WORDS_FIELD_NUMBER: _ClassVar[int]
    at: _duration_pb2.Duration
    active_faults: _containers.RepeatedScalarFieldContainer[str]
    ended_faults: _containers.RepeatedScalarFieldContainer[str]
    last_requests: _containers.RepeatedScalarFieldContainer[str]
    last_words: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, at: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., active_faults: _Optional[_Iterable[str]] = ..., ended_faults: _Optional[_Iterable[str]] = ..., last_requests: _Optional[_Iterable[str]] = ..., last_words: _Optional[_Iterable[str]] = ...) -> None: ...
