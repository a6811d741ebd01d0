//! The control service with many callers, stuck peers, and at its limits.

use std::io::Write;
use std::time::Duration;

use brownout_proto::v1::{self, EventKind, apply_request, clear_request, subject_event};
use brownout_proto::{Access, Brownout, Control, Profile};
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;

use crate::support::*;

async fn connect(serve: &Serve) -> Brownout {
    Brownout::dial(serve.control(), &Access::default()).await.unwrap()
}

async fn echoes(address: &str) -> bool {
    let Ok(mut stream) = tokio::net::TcpStream::connect(address).await else { return false };
    stream.write_all(b"x").await.is_ok() && stream.read_u8().await.is_ok()
}

pub async fn apply(control: &mut Control, text: String) -> Result<u64, tonic::Status> {
    let request = v1::ApplyRequest {
        profile: Some(apply_request::Profile::Text(text)),
        ..Default::default()
    };
    Ok(control.apply(request).await?.into_inner().id)
}

#[tokio::test]
async fn fifty_callers_never_disturb_each_other() {
    let serve = Serve::start("");
    let upstream = echo_server("127.0.0.1:0");
    let caller = async |number| {
        let target = connect(&serve).await.wrap(v1::Protocol::Tcp, upstream).await.unwrap();
        for round in 0..20 {
            let fault = target.hold(Profile::text(rule("mine", "inject: refuse"))).await.unwrap();
            assert!(
                !echoes(target.address()).await,
                "caller {number} lost its fault in round {round}"
            );
            fault.clear().await.unwrap();
            assert!(echoes(target.address()).await, "caller {number} had a fault in round {round}");
        }
    };
    join_all((0..50).map(caller)).await;
}

#[test]
fn clear_returns_while_a_client_has_stopped_reading() {
    let serve = Serve::before(echo_server("127.0.0.1:0"), "tcp");
    serve.inject("inject: {latency: {delay: 1ms}}");
    let mut stuck = dial(serve.address());
    stuck.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let sent = (0..1000).take_while(|_| stuck.write_all(&[0; 1 << 20]).is_ok()).count();
    assert!(sent < 200, "Brownout took in {sent} MiB for a client that reads nothing");
    serve.clear();
    roundtrip(&dial(serve.address())).unwrap();
}

#[tokio::test]
async fn a_slow_reader_gets_a_gap_and_holds_nothing_up() {
    let serve = Serve::before(echo_server("127.0.0.1:0"), "tcp");
    let mut reader = connect(&serve).await.control();
    let mut events = reader
        .events(v1::EventsRequest { follow: true, ..Default::default() })
        .await
        .unwrap()
        .into_inner();
    let mut control = connect(&serve).await.control();
    let id =
        apply(&mut control, "expect: [never: {match: {client: 10.0.0.1}}]".into()).await.unwrap();
    let line = v1::SubjectEvent {
        event: Some(subject_event::Event::Output("x".repeat(15_000))),
        time: None,
    };
    // In small batches: on a busy machine, a debug build misses its keepalive over a large one.
    for _ in 0..160 {
        control
            .report_subject(v1::ReportSubjectRequest { id, events: vec![line.clone(); 25] })
            .await
            .unwrap();
        assert!(echoes(&serve.address().to_string()).await);
    }
    let mut cursor = 0;
    let gap = loop {
        let event = events.message().await.unwrap().unwrap().event.unwrap();
        if event.kind() == EventKind::Gap {
            break event;
        }
        assert_eq!(event.cursor, std::mem::replace(&mut cursor, event.cursor) + 1);
    };
    assert_eq!(gap.cursor, cursor + gap.missed);
    assert_eq!(events.message().await.unwrap().unwrap().event.unwrap().cursor, gap.cursor + 1);
    // The gap was the reader's own, not the journal's.
    serve.ctl("verify --settle 0s").run().exits(0, "PASS");
}

#[track_caller]
fn assert_limit<T: std::fmt::Debug>(result: Result<T, tonic::Status>, said: &str) {
    let status = result.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_has(status.message(), said);
}

#[tokio::test]
async fn limits_on_targets_rules_and_streams_are_enforced() {
    let serve = Serve::before(free_address(), "tcp");
    let mut control = connect(&serve).await.control();
    let many_rules = format!("faults: [{}]", "{target: t, inject: reset, after: 1h},".repeat(256));
    for (profile, fitting) in [(many_rules, 16), (rule("t", "inject: reset"), 256)] {
        for _ in 0..fitting {
            apply(&mut control, profile.clone()).await.unwrap();
        }
        assert_limit(apply(&mut control, profile).await, "256 profiles and 4096 rules");
        control
            .clear(v1::ClearRequest { which: Some(clear_request::Which::All(true)) })
            .await
            .unwrap();
    }

    let target = v1::AddTargetRequest {
        endpoints: vec![v1::Endpoint { upstream: "127.0.0.1:1".into(), ..Default::default() }],
        ..Default::default()
    };
    for _ in 1..256 {
        control.add_target(target.clone()).await.unwrap();
    }
    assert_limit(control.add_target(target).await, "256 targets");

    let follow = v1::EventsRequest {
        follow: true,
        cursor: serve.status()["cursor"].as_u64().unwrap(),
        ..Default::default()
    };
    let mut streams = Vec::new();
    for _ in 0..1024 {
        streams.push(control.events(follow.clone()).await.unwrap());
    }
    assert_limit(control.events(follow).await, "1024 Hold, Events, Await and Verify calls");
    serve.clear();
}
